// Times decoding beside the libraries that it replaces, on each instruction set:
//
//   decode_benchmark [--benchmark_filter=REGEX] SHARD...
//
// An iteration decodes every image once, from memory. `per_image` is the thread's CPU time.

#include <benchmark/benchmark.h>
#include <hwy/targets.h>

#include <cmath>
#include <functional>
#include <iostream>
#include <opencv2/imgcodecs.hpp>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/base/status.h"
#include "core/codec/decoder.h"
#include "core/formats/formats.h"
#include "core/images/seek_store.h"

namespace ladle {
namespace {

constexpr int64_t kMaxImages = 1000;

struct Photo {
  std::string encoded;
  Size size;
  std::string seek_points;
  size_t max_seek_point_bytes = 0;
};

absl::StatusOr<std::vector<Photo>> LoadPhotos(const v1::Dataset& spec) {
  LADLE_ASSIGN_OR_RETURN(const auto dataset, OpenDataset(spec, ".", {}));
  std::vector<Photo> photos(std::min(dataset->num_records(), kMaxImages));
  ReadBuffer buffer;
  Decoder decoder;
  for (int64_t record = 0; Photo& photo : photos) {
    const size_t record_bytes = dataset->reader->ExtentOf(record).bytes;
    photo.max_seek_point_bytes =
        SlotFile::Slot{.bytes = record_bytes / SeekStore::kScale}.max_content_bytes();
    LADLE_ASSIGN_OR_RETURN(const Record* fields,
                           dataset->reader->Read(record++, Wanted::kAllFields, buffer));
    LADLE_ASSIGN_OR_RETURN(photo.encoded, fields->Bytes(dataset->schema.image_key));
    LADLE_ASSIGN_OR_RETURN(photo.size, decoder.Open(photo.encoded));
    LADLE_RETURN_IF_ERROR(
        decoder.Decode({0, 0, {1, 1}}, false, {.max_bytes = photo.max_seek_point_bytes}).status());
    photo.seek_points = decoder.new_seek_points();
  }
  return photos;
}

Rect Whole(Size image, Rng& /*rng*/) { return {0, 0, image}; }

Rect CentreCrop(Size image, Rng& /*rng*/) {
  const int side = std::max(1, std::min(image.height, image.width) * 7 / 8);
  return {(image.height - side) / 2, (image.width - side) / 2, {side, side}};
}

// The usual one: 8% to 100% of the area, with an aspect ratio from 3/4 to 4/3.
Rect RandomCrop(Size image, Rng& rng) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = image.pixels() * (80 + rng.Below(921)) / 1000.0;
    const double ratio = std::pow(4.0 / 3, rng.Below(2001) / 1000.0 - 1);
    const Size size = {static_cast<int>(std::ceil(std::sqrt(area / ratio))),
                       static_cast<int>(std::ceil(std::sqrt(area * ratio)))};
    if (size.height <= image.height && size.width <= image.width) {
      return {rng.Below(image.height - size.height + 1), rng.Below(image.width - size.width + 1),
              size};
    }
  }
  return CentreCrop(image, rng);
}

using Crop = Rect (*)(Size, Rng&);
using Method = std::function<bool(const Photo&, Rect)>;

bool WithLibjpeg(const Photo& photo, Rect region) {
  static JpegDecoder decoder;
  static ImageBuffer buffer;
  return decoder.Open(photo.encoded).ok() &&
         decoder.Decode(region, /*known_sound=*/true, buffer).ok();
}

bool WithOpenCv(const Photo& photo, Rect /*region*/) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(photo.encoded.data());
  return !cv::imdecode({bytes, static_cast<int>(photo.encoded.size())}, cv::IMREAD_COLOR_RGB)
              .empty();
}

template <bool kWarm>
bool WithLadle(const Photo& photo, Rect region) {
  static Decoder decoder;
  const KeptSeekPoints kept = {kWarm ? photo.seek_points : std::string_view(),
                               photo.max_seek_point_bytes};
  return decoder.Open(photo.encoded).ok() && decoder.Decode(region, kWarm, kept).ok();
}

void Register(const std::string& name, const std::vector<Photo>& photos, Crop crop,
              const Method& method, int64_t target = 0) {
  const auto run = [&photos, crop, method, target](benchmark::State& state) {
    hwy::SetSupportedTargetsForTest(target);
    for ([[maybe_unused]] const auto iteration : state) {
      Rng rng(1);
      for (const Photo& photo : photos) {
        if (!method(photo, crop(photo.size, rng))) state.SkipWithError("cannot decode an image");
      }
    }
    state.counters["per_image"] = benchmark::Counter(
        photos.size(), benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert);
  };
  benchmark::RegisterBenchmark(name, run)->Unit(benchmark::kMillisecond);
}

void RegisterAll(const std::vector<Photo>& photos) {
  const bool is_jpeg = photos[0].encoded.starts_with("\xff\xd8");
  const std::vector<std::pair<std::string, Crop>> crops = {
      {"whole", Whole}, {"random_crop", RandomCrop}, {"centre_crop", CentreCrop}};
  for (const auto& [name, crop] : crops) {
    Register(name + (is_jpeg ? "/libjpeg" : "/opencv"), photos, crop,
             is_jpeg ? WithLibjpeg : WithOpenCv);
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      const std::string suffix = hwy::TargetName(target);
      Register(absl::StrCat(name, "/first_pass/", suffix), photos, crop, WithLadle<false>, target);
      Register(absl::StrCat(name, "/later_pass/", suffix), photos, crop, WithLadle<true>, target);
    }
  }
}

}  // namespace
}  // namespace ladle

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc < 2) {
    std::cerr << "usage: decode_benchmark [--benchmark_filter=REGEX] SHARD...\n";
    return 2;
  }
  ladle::v1::Dataset spec;
  for (int i = 1; i < argc; ++i) spec.add_input_path(argv[i]);
  const auto photos = ladle::LoadPhotos(spec);
  if (!photos.ok()) {
    std::cerr << photos.status().message() << '\n';
    return 1;
  }
  ladle::RegisterAll(*photos);
  benchmark::RunSpecifiedBenchmarks();
}
