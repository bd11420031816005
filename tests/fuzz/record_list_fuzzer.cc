// libFuzzer's entry point for record lists. The input's first byte says how much of the rest is the
// header, which gets a sound checksum so that its content is looked at.

#include <unistd.h>

#include <array>
#include <cstdint>
#include <filesystem>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/labels/record_lists.h"

namespace ladle {
namespace {

absl::Status Try(size_t header_bytes, std::string_view rest) {
  const std::array<uint64_t, 2> lead = {header_bytes, Hash(rest.substr(0, header_bytes))};
  const std::string content =
      absl::StrCat(std::string_view(reinterpret_cast<const char*>(lead.data()), sizeof lead), rest);
  const Folder folder(absl::StrCat("ladle-fuzz-", getpid()), std::filesystem::temp_directory_path(),
                      {});
  LADLE_RETURN_IF_ERROR(folder.Create("l", [&](Folder::Append append) { return append(content); }));
  LADLE_ASSIGN_OR_RETURN(const auto file, folder.Open("l"));
  std::filesystem::remove_all(folder.path());
  LADLE_ASSIGN_OR_RETURN(const RecordList list, RecordList::Read(file));
  return list.ReadIdentities().status();
}

}  // namespace
}  // namespace ladle

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) {
    ladle::Try(data[0], {reinterpret_cast<const char*>(data + 1), size - 1}).IgnoreError();
  }
  return 0;
}
