#include "core/pipeline/program.h"

#include "core/base/status.h"
#include "core/pipeline/resolve.h"

namespace ladle {
namespace {

TensorFormat FormatOf(const v1::Pipeline& resolved) {
  TensorFormat format = {.type = *ImageElementType(resolved.dtype()),
                         .channels_first = resolved.layout() == v1::LAYOUT_CHW};
  if (resolved.channels() == v1::CHANNELS_BGR) format.channels = ChannelOrder::kBgr;
  if (resolved.channels() == v1::CHANNELS_GRAY) format.channels = ChannelOrder::kGray;
  return format;
}

}  // namespace

absl::StatusOr<Program> Program::Compile(const v1::Pipeline& spec, const OpResources& resources) {
  Program program;
  LADLE_ASSIGN_OR_RETURN(program.resolved, Resolve(spec));
  program.format = FormatOf(program.resolved);
  OpContext context(resources, program.format, program.resolved.has_detection(),
                    program.resolved.has_segmentation());
  LADLE_ASSIGN_OR_RETURN(program.trees, BuildViewTrees(program.resolved, context));
  // Until the data has told how many classes there are, any count will do to check the ops.
  v1::Pipeline counted = program.resolved;
  if (LacksNumClasses(counted)) counted.set_num_classes(1);
  LADLE_ASSIGN_OR_RETURN(program.batch_chain, BatchChain::Create(counted));
  program.resource_versions = context.used();
  return program;
}

}  // namespace ladle
