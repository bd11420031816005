#include "core/scheduling/memory_needs.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/batch/batch_fields.h"
#include "core/config/visit_messages.h"

namespace ladle {
namespace {

constexpr size_t kCallBytes = 64 << 10;
constexpr size_t kAligningBytes = 4 << 10;
// A row's numbers in the header, as a message and serialised.
constexpr size_t kHeaderBytesARow = 128;
// The request, the list of open streams and the pipeline each hold the plan.
constexpr size_t kPlanCopies = 3;
// Measured on the costliest kinds: a policy's op, a YAML text of one-letter values, and aliases
// that expand as far as the parser lets them.
constexpr size_t kBytesAnOp = 8 << 10;
constexpr size_t kBytesAYamlByte = 400;
constexpr size_t kExpandedYamlBytes = 128 << 20;
// For each view, in the tree of each source and in the layout of each row.
constexpr size_t kBytesANode = 512;
constexpr size_t kBytesASlot = 16;

size_t CountOps(const v1::Pipeline& spec) {
  size_t count = 0;
  VisitMessages(spec, [&](const google::protobuf::Message& message) {
    if (message.GetDescriptor() == v1::Transform::descriptor()) ++count;
  });
  return count;
}

}  // namespace

size_t BytesToParse(std::string_view yaml) {
  const bool may_have_aliases = yaml.find('&') != yaml.npos && yaml.find('*') != yaml.npos;
  return yaml.size() * kBytesAYamlByte + (may_have_aliases ? kExpandedYamlBytes : 0);
}

size_t BytesToBuild(const v1::Pipeline& spec) {
  const size_t rows = std::clamp(spec.global_batch_size(), 0, kMaxRankRows);
  return CountOps(spec) * kBytesAnOp + MaxNodes(spec) * spec.sources().size() * kBytesANode +
         (spec.views().size() + 1) * rows * kBytesASlot;
}

absl::StatusOr<MemoryNeeds> MemoryNeeds::Of(const BatchMaker& maker, bool shares_memory) {
  const Pipeline& pipeline = maker.pipeline();
  const BatchLayout& layout = maker.layout();
  LADLE_ASSIGN_OR_RETURN(Fields fields, GatherFields(pipeline, layout, nullptr));
  LADLE_ASSIGN_OR_RETURN(const auto outcomes, pipeline.batch_chain().DryRun(fields));

  MemoryNeeds needs;
  needs.batch =
      layout.bytes + outcomes.allocated_bytes + layout.rows * (sizeof(Row) + kHeaderBytesARow);
  // The fields that lie outside the layout have arrays of their own.
  for (const BatchLayout::Image& image : layout.images) fields.erase(image.name);
  for (const BatchLayout::Column& column : layout.columns) fields.erase(column.name);
  for (const auto& [name, field] : fields) needs.batch += field.bytes();
  if (shares_memory) {
    // What batch ops make is copied in behind the layout, with some bytes to align each array.
    const size_t made = std::min(needs.batch - layout.bytes, maker.max_bytes()) + kAligningBytes;
    const size_t more = pipeline.spec().batch_transforms().empty() ? 0 : made;
    needs.shared_file = layout.bytes + more;
    needs.batch += more;
  }
  needs.state =
      kCallBytes + kPlanCopies * pipeline.plan().SpaceUsedLong() + BytesToBuild(pipeline.spec());
  return needs;
}

}  // namespace ladle
