#include "core/labels/augmented_outputs.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/labels/label_version.h"

namespace ladle {
namespace {

using Checksum = std::array<char, kOutputChecksumBytes>;

// The augmentation is part of it, so an output that is read from the wrong place is noticed too.
Checksum ChecksumOf(std::string_view values, int augmentation) {
  constexpr uint64_t kNonZeroValues = (uint64_t{1} << (8 * kOutputChecksumBytes)) - 1;
  const uint64_t number = Scramble(Hash(values) + augmentation) % kNonZeroValues + 1;
  Checksum checksum = {};
  std::memcpy(checksum.data(), &number, checksum.size());
  return checksum;
}

Checksum ChecksumIn(std::string_view output) {
  Checksum checksum = {};
  output.copy(checksum.data(), checksum.size(), output.size() - checksum.size());
  return checksum;
}

std::string_view ValuesIn(std::string_view output) {
  return output.substr(0, output.size() - kOutputChecksumBytes);
}

Prediction DecodeValues(const RowFormat& format, std::string_view values) {
  if (format.embedding_size > 0) return {{}, {}, std::string(values)};
  const RowFormat plain = {format.num_classes, format.top_k};
  if (format.top_k == 0) return plain.Decode({}, values);
  return plain.Decode(format.pair().Load(&values.front()), values.substr(format.pair().bytes()));
}

// A class that is not among an output's top ones counts as 0 there. The lowest class wins a tie.
TopLabel TopOfMean(const RowFormat& format, std::string_view outputs) {
  std::vector<std::pair<int, double>> sums(format.top_k == 0 ? format.num_classes : 0);
  for (; !outputs.empty(); outputs.remove_prefix(format.output_bytes())) {
    const Prediction one = DecodeValues(format, ValuesIn(outputs.substr(0, format.output_bytes())));
    for (int i = 0; i < std::ssize(one.probabilities); ++i) {
      if (format.top_k > 0) {
        sums.emplace_back(one.classes[i], one.probabilities[i]);
      } else {
        sums[i] = {i, sums[i].second + one.probabilities[i]};
      }
    }
  }
  if (format.top_k > 0) std::ranges::sort(sums);
  std::pair<int, double> best = {-1, -1};
  for (size_t i = 0; i < sums.size(); ++i) {
    if (i > 0 && sums[i - 1].first == sums[i].first) sums[i].second += sums[i - 1].second;
    if (sums[i].second > best.second) best = sums[i];
  }
  return {best.first, static_cast<float>(best.second / format.num_augmentations)};
}

template <typename Bits>
bool AreFinite(std::string_view numbers, Bits exponent) {
  bool finite = true;
  for (size_t at = 0; at + sizeof(Bits) <= numbers.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, &numbers[at], sizeof bits);
    finite &= (bits & exponent) != exponent;
  }
  return finite;
}

}  // namespace

void AppendOutput(const RowFormat& format, const Prediction& prediction, int augmentation,
                  std::string& bytes) {
  const size_t start = bytes.size();
  if (format.embedding_size > 0) {
    bytes += prediction.embedding;
  } else {
    RowFormat{format.num_classes, format.top_k}.Append(prediction, bytes);
    // A dense row begins with a copy of its top pair, for selections, which an output has no use
    // for.
    if (format.top_k == 0) bytes.erase(start, format.pair().bytes());
  }
  const Checksum checksum = ChecksumOf(std::string_view(bytes).substr(start), augmentation);
  bytes.append(checksum.data(), checksum.size());
}

absl::StatusOr<Prediction> DecodeOutput(const RowFormat& format, std::string_view output,
                                        int augmentation) {
  if (output.size() == format.output_bytes() &&
      ChecksumIn(output) == ChecksumOf(ValuesIn(output), augmentation)) {
    Prediction prediction = DecodeValues(format, ValuesIn(output));
    const auto is_class = [&](int label) { return label >= 0 && label < format.num_classes; };
    if (std::ranges::all_of(prediction.classes, is_class)) return prediction;
  }
  return absl::DataLossError(
      absl::StrCat("the output for augmentation ", augmentation, " is damaged"));
}

absl::StatusOr<Prediction> ReadOutput(const LabelVersion& version, int64_t record,
                                      int augmentation) {
  const RowFormat& format = version.format();
  if (version.IsCorrected(record)) {
    if (format.embedding_size == 0) return version.Read(record);
    return Invalid("a correction gives it a class, but the label version holds embeddings; only ",
                   "exclusions can be laid over those");
  }
  const size_t bytes = format.output_bytes();
  LADLE_ASSIGN_OR_RETURN(const std::string output,
                         version.ReadDetails(record, augmentation * bytes, bytes));
  absl::StatusOr<Prediction> prediction = DecodeOutput(format, output, augmentation);
  if (prediction.ok()) return prediction;
  return At(version.FileOf(record).file().path(), prediction.status());
}

void PrefetchOutput(const LabelVersion& version, int64_t record, int augmentation) {
  const size_t bytes = version.format().output_bytes();
  version.PrefetchDetails(record, augmentation * bytes, bytes);
}

void CompleteRow(const RowFormat& format, std::span<char> row) {
  const std::string_view outputs(&row[format.pair().bytes()], format.detail_bytes());
  for (size_t start = 0; start < outputs.size(); start += format.output_bytes()) {
    if (ChecksumIn(outputs.substr(start, format.output_bytes())) == Checksum()) {
      std::ranges::fill(row, 0);
      return;
    }
  }
  format.pair().Store(format.embedding_size > 0 ? TopLabel{0, 1} : TopOfMean(format, outputs),
                      row.data());
}

absl::Status CheckEmbedding(std::string_view embedding, v1::DataType dtype) {
  const bool finite =
      dtype == v1::DATA_TYPE_FLOAT32
          ? AreFinite<uint32_t>(embedding, 0x7F800000)
          : AreFinite<uint16_t>(embedding, dtype == v1::DATA_TYPE_FLOAT16 ? 0x7C00 : 0x7F80);
  return finite ? absl::OkStatus() : Invalid("the embedding holds NaN or infinity");
}

absl::Status CheckSameRecipe(const v1::AugmentationRecipe& written,
                             const v1::AugmentationRecipe& wanted) {
  constexpr size_t kMaxNamed = 8;
  struct Values {
    std::string was = "unset";
    std::string is = "unset";
  };
  std::map<std::string, Values> settings;
  for (const auto& setting : written.settings()) settings[setting.name()].was = setting.value();
  for (const auto& setting : wanted.settings()) settings[setting.name()].is = setting.value();
  // With no recipe on one side, every setting would be named, though only one is the cause.
  const bool have_both = !written.settings().empty() && !wanted.settings().empty();
  std::vector<std::string> differences;
  for (const auto& [name, values] : settings) {
    if (values.was == values.is || (!have_both && name != "num_augmentations")) continue;
    if (differences.size() == kMaxNamed) {
      differences.emplace_back("and more");
      break;
    }
    differences.push_back(absl::StrCat(name, " was ", values.was, " and is now ", values.is));
  }
  return differences.empty() ? absl::OkStatus() : Invalid(absl::StrJoin(differences, "; "));
}

}  // namespace ladle
