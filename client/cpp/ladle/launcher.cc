#include "ladle/launcher.h"

#include <array>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "ladle/environment.h"
#include "ladle/invalid.h"
#include "ladle/loader.h"

namespace ladle::client {
namespace {

using google::protobuf::Value;

// The variables for the rank and the world size. A process inherits those of every launcher above
// it, so launchers that run inside others come first.
constexpr std::array<std::pair<const char*, const char*>, 6> kVariables = {{
    {"HOROVOD_RANK", "HOROVOD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    // SLURM_NTASKS would not do: an sbatch script has it too, and runs only once.
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
}};

struct Launch {
  std::optional<int> rank = {};
  // 0 if the launcher is not there.
  int world_size = 0;
  // Where the world size was found, for messages.
  std::string origin = {};
};

absl::StatusOr<std::optional<int>> Number(const char* name) {
  const std::string text = FromEnvironment(name);
  if (text.empty()) return std::nullopt;
  if (int number = 0; absl::SimpleAtoi(text, &number) && number >= 0) return number;
  return Invalid(name, " is '", text, "', which is no count; set rank and world_size");
}

absl::StatusOr<Launch> Read(const char* rank_name, const char* size_name) {
  const absl::StatusOr<std::optional<int>> found = Number(size_name);
  if (!found.ok()) return found.status();
  const int size = found->value_or(0);
  if (size == 0) return Launch();
  const absl::StatusOr<std::optional<int>> rank = Number(rank_name);
  if (!rank.ok()) return rank.status();
  return Launch{*rank, size, absl::StrCat(size_name, "=", size)};
}

const Value& Member(const Value& object, const char* name) {
  const auto& fields = object.struct_value().fields();
  const auto found = fields.find(name);
  return found == fields.end() ? Value::default_instance() : found->second;
}

// The chief comes before the workers, as in TensorFlow. An evaluator works alone.
absl::StatusOr<Launch> TensorFlowCluster() {
  const std::string text = FromEnvironment("TF_CONFIG");
  if (text.empty()) return Launch();
  Value config;
  if (const absl::Status status =
          google::protobuf::util::JsonStringToMessage(text, config.mutable_struct_value());
      !status.ok()) {
    return Invalid("cannot read TF_CONFIG (", status.message(), "); set rank and world_size");
  }
  const std::string& own_kind = Member(Member(config, "task"), "type").string_value();
  const Value& own_index = Member(Member(config, "task"), "index");
  Launch launch = {.origin = "TF_CONFIG"};
  for (const char* kind : {"chief", "master", "worker"}) {
    const Value& tasks = Member(Member(config, "cluster"), kind);
    const int count = tasks.list_value().values_size() + tasks.struct_value().fields_size();
    for (int index = 0; index < count; ++index, ++launch.world_size) {
      const bool same = own_index.has_string_value()
                            ? own_index.string_value() == absl::StrCat(index)
                            : own_index.number_value() == index;
      if (same && own_kind == kind) launch.rank = launch.world_size;
    }
  }
  if (launch.world_size > 0 && own_kind == "evaluator") return Launch{0, 1, "TF_CONFIG"};
  return launch;
}

absl::StatusOr<Launch> FindLaunch() {
  absl::StatusOr<Launch> stated = Read("RANK", "WORLD_SIZE");
  if (!stated.ok()) return stated;
  if (stated->world_size > 0 && !FromEnvironment("TORCHELASTIC_RUN_ID").empty()) return stated;
  absl::StatusOr<Launch> launcher = TensorFlowCluster();
  for (const auto& [rank_name, size_name] : kVariables) {
    if (launcher.ok() && launcher->world_size == 0) launcher = Read(rank_name, size_name);
  }
  if (!launcher.ok()) return launcher;
  // Except under torchrun, RANK and WORLD_SIZE may have been set once, above the launcher, and so
  // be the same in all its processes. The larger count is that of the inner launch.
  if (stated->world_size != launcher->world_size) {
    return stated->world_size > launcher->world_size ? stated : launcher;
  }
  if (stated->world_size == 0) return Launch{0, 1, "no launcher's variables are set"};
  if (!stated->rank || stated->rank == launcher->rank) return launcher;
  return Launch{{}, stated->world_size, absl::StrCat(stated->origin, ", ", launcher->origin)};
}

absl::StatusOr<Place> AutomaticPlace(const Launch& launch, std::optional<int> world_size) {
  if (world_size && *world_size != launch.world_size) {
    return Invalid("world_size is ", *world_size, ", but kAutoRank finds ", launch.world_size, " (",
                   launch.origin, "); set the rank to a number");
  }
  if (launch.world_size == 1) return Place();
  if (!launch.rank || *launch.rank >= launch.world_size) {
    return Invalid("this process is one of ", launch.world_size, " (", launch.origin,
                   "), but its variables do not settle which; set rank and world_size to numbers");
  }
  return Place{*launch.rank, launch.world_size};
}

}  // namespace

absl::StatusOr<Place> PlaceOfProcess(std::optional<int> rank, std::optional<int> world_size) {
  const bool automatic = rank == kAutoRank;
  if (!automatic && world_size) {
    if (*world_size < 1) return Invalid("world_size is ", *world_size, "; it must be at least 1");
    if (!rank && *world_size > 1) {
      return Invalid("world_size is ", *world_size, ", so set rank too, to a number or kAutoRank");
    }
    return Place{rank.value_or(0), *world_size};
  }
  if (!automatic && rank.value_or(0) != 0) {
    return Invalid("rank is ", rank.value_or(0), ", so set world_size too");
  }
  const absl::StatusOr<Launch> launch = FindLaunch();
  if (!launch.ok()) return launch.status();
  if (automatic) return AutomaticPlace(*launch, world_size);
  if (launch->world_size == 1) return Place();
  return Invalid("this process is one of ", launch->world_size, " (", launch->origin,
                 "), and each would act as the only one. Set rank to kAutoRank, or rank and "
                 "world_size to numbers; for a process that works alone, to 0 and 1");
}

}  // namespace ladle::client
