// libFuzzer's entry point for YOLO's data.yaml and labels, and for VOC's XML.

#include <cstdint>
#include <cstdlib>

#include "core/formats/voc/voc_xml.h"
#include "core/formats/yolo/yolo_text.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  ladle::YoloConfig::Parse(text, "data.yaml").IgnoreError();
  for (const auto& image : {ladle::ParseYoloLabels(text, std::nullopt, /*has_keypoints=*/false),
                            ladle::ParseYoloLabels(text, "0.5\n0.25", /*has_keypoints=*/true),
                            ladle::ParseVocXml(text, 1)}) {
    for (const auto& object : image.objects()) {
      if (object.box_size() != 4 || !image.fault().empty()) std::abort();
    }
  }
  return 0;
}
