#include "core/codec/png/png.h"

#include <libdeflate.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "core/codec/decoder.h"
#include "tests/support/decode_check.h"
#include "tests/support/matchers.h"
#include "tests/support/mutate.h"

namespace ladle {
namespace {

struct Chunk {
  std::string type;
  std::string data;
};

std::string BigEndian(uint32_t value) {
  std::string bytes;
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

std::string Png(const std::vector<Chunk>& chunks) {
  std::string png = "\x89PNG\r\n\x1a\n";
  for (const auto& [type, data] : chunks) {
    const std::string body = type + data;
    absl::StrAppend(&png, BigEndian(data.size()), body,
                    BigEndian(libdeflate_crc32(0, body.data(), body.size())));
  }
  return png;
}

std::string Deflated(std::string_view bytes) {
  libdeflate_compressor* compressor = libdeflate_alloc_compressor(1);
  std::string deflated(libdeflate_zlib_compress_bound(compressor, bytes.size()), '\0');
  deflated.resize(libdeflate_zlib_compress(compressor, bytes.data(), bytes.size(), deflated.data(),
                                           deflated.size()));
  libdeflate_free_compressor(compressor);
  return deflated;
}

// Noise under random filters, below `num_filters`, in one or two data chunks.
std::vector<Chunk> RandomChunks(Rng& rng, int num_filters = 5) {
  const Size size = {1 + rng.Below(40), 1 + rng.Below(rng.Chance(0.2) ? 400 : 40)};
  const auto [color_type, pixel_bytes] =
      std::array{std::pair{0, 1}, std::pair{2, 3}, std::pair{6, 4}}[rng.Below(3)];
  // Small differences make ties between the predictions common.
  const int range = rng.Chance(0.5) ? 3 : 256;
  std::string rows;
  for (int y = 0; y < size.height; ++y) {
    rows += static_cast<char>(rng.Below(num_filters));
    for (int i = 0; i < size.width * pixel_bytes; ++i)
      rows += static_cast<char>(rng.Below(range) - 1);
  }
  const std::string format = {8, static_cast<char>(color_type), 0, 0, 0};
  std::vector<Chunk> chunks = {{"IHDR", BigEndian(size.width) + BigEndian(size.height) + format}};
  if (rng.Chance(0.3)) chunks.push_back({"gAMA", BigEndian(100000)});
  if (rng.Chance(0.3)) chunks.push_back({"sRGB", {0}});
  for (const char* type : {"iCCP", "eXIf", "iTXt", "bKGD", "sBIT"}) {
    if (rng.Chance(0.1)) chunks.push_back({type, "never read"});
  }
  const std::string deflated = Deflated(rows);
  const size_t split = rng.Chance(0.5) ? deflated.size() : 1 + rng.Below(deflated.size());
  chunks.push_back({"IDAT", deflated.substr(0, split)});
  if (split < deflated.size()) chunks.push_back({"IDAT", deflated.substr(split)});
  if (rng.Chance(0.3)) chunks.push_back({"tEXt", std::string("Title\0noise", 11)});
  chunks.push_back({"IEND", ""});
  return chunks;
}

bool IsPlain(std::string_view png) { return PlainPngDecoder().Open(png).has_value(); }

TEST(PlainPng, EqualsLibpngOverFormatsFiltersAndSizes) {
  Rng rng(1);
  for (int trial = 0; trial < 300; ++trial) {
    const std::string png = Png(RandomChunks(rng));
    ASSERT_TRUE(IsPlain(png)) << "trial " << trial;
    ASSERT_EQ(FindDecodeDifference(png, rng), "") << "trial " << trial;
  }
}

TEST(PlainPng, AcceptsOnlyWhatLibpngDecodesAlike) {
  Rng rng(2);
  // libpng prints its warnings.
  testing::internal::CaptureStderr();
  std::string difference;
  for (int trial = 0; trial < 2000 && difference.empty(); ++trial) {
    // Damage under a right checksum, so that it gets further than the first check.
    std::vector<Chunk> chunks = RandomChunks(rng, trial % 8 == 0 ? 6 : 5);
    Chunk& chunk = chunks[rng.Below(chunks.size())];
    if (trial % 4 == 1) chunk.data = Mutated(chunk.data, rng);
    if (trial % 4 == 2) chunks.insert(chunks.begin() + rng.Below(chunks.size()), Chunk(chunk));
    difference =
        FindDecodeDifference(trial % 4 == 3 ? Mutated(Png(chunks), rng) : Png(chunks), rng);
  }
  testing::internal::GetCapturedStderr();
  EXPECT_EQ(difference, "");
}

TEST(PlainPng, LeavesTheRestToLibpng) {
  Rng rng(3);
  std::vector<Chunk> chunks = RandomChunks(rng);
  chunks.insert(chunks.begin() + 1, {"abCd", "unknown"});
  const std::string png = Png(chunks);
  EXPECT_FALSE(IsPlain(png));
  Must(Decoder().Open(png));
  EXPECT_THAT(Decoder().Open(png.substr(0, 70)), FailsWith("cannot decode the PNG image"));
}

}  // namespace
}  // namespace ladle
