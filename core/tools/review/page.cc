#include "core/tools/review/page.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/json_string.h"
#include "core/tools/review/page_parts.h"

namespace ladle {
namespace {

// Without a `<`, no text can end the script element that holds it.
std::string Text(std::string_view text) {
  return absl::StrReplaceAll(JsonString(text), {{"<", "\\u003c"}});
}

template <typename Items, typename ToJson>
std::string List(const Items& items, ToJson to_json) {
  const auto append = [&](std::string* out, const auto& item) { *out += to_json(item); };
  return absl::StrCat("[", absl::StrJoin(items, ",", append), "]");
}

std::string Examples(const std::vector<Example>& examples) {
  return List(examples, [](const Example& example) {
    return absl::StrFormat(R"({"index":%d,"confidence":%.4g,"was":%.4g})", example.index,
                           example.confidence, example.old_confidence);
  });
}

std::string ClassJson(const Page::Class& entry) {
  std::string json =
      absl::StrFormat(R"({"label":%d,"name":%s,"count":%d,"mean":%.4g)", entry.label,
                      Text(entry.name), entry.labels.count, entry.labels.mean_confidence());
  if (entry.old_count) absl::StrAppend(&json, R"(,"was":)", *entry.old_count);
  if (!entry.colour.empty()) absl::StrAppend(&json, R"(,"colour":)", Text(entry.colour));
  if (!entry.least.empty()) {
    absl::StrAppend(&json, R"(,"most":)", Examples(entry.most), R"(,"least":)",
                    Examples(entry.least));
  }
  return json + "}\n";
}

std::string ChangeJson(const Page::Change& change) {
  const auto& [flow, examples] = change.shown;
  return absl::StrFormat(
      R"({"from":{"label":%d,"name":%s},"to":{"label":%d,"name":%s},"count":%d,"examples":%s})"
      "\n",
      flow.from, Text(change.from_name), flow.to, Text(change.to_name), flow.count,
      Examples(examples));
}

std::string PictureJson(const Pictures::value_type& entry) {
  const auto& [index, picture] = entry;
  return absl::StrFormat(R"({"index":%d,"key":%s,"jpeg":"%s","error":%s})"
                         "\n",
                         index, Text(picture.key), absl::Base64Escape(picture.jpeg),
                         Text(picture.error));
}

}  // namespace

std::vector<int64_t> Page::Records() const {
  std::vector<int64_t> records;
  const auto add = [&](const std::vector<Example>& examples) {
    for (const Example& example : examples) records.push_back(example.index);
  };
  for (const Class& entry : classes) {
    add(entry.most);
    add(entry.least);
  }
  for (const Change& change : changes) add(change.shown.examples);
  std::ranges::sort(records);
  records.erase(std::ranges::unique(records).begin(), records.end());
  return records;
}

std::string ToHtml(const Page& page, const Pictures& pictures) {
  const auto figure = [](const auto& entry) {
    return absl::StrFormat("[%s,%.12g]", Text(entry.first), entry.second);
  };
  const auto histogram = [](const Page::Histogram& entry) {
    return absl::StrFormat(R"({"name":%s,"counts":[%s]})", Text(entry.name),
                           absl::StrJoin(entry.counts, ","));
  };
  return absl::StrCat(
      kPageMarkup, R"(<script id="data" type="application/json">{"title":)", Text(page.title),
      R"(,"unit":)", List(page.unit, Text), R"(,"figures":)", List(page.figures, figure),
      R"(,"histograms":)", List(page.histograms, histogram), R"(,"noteOnClasses":)",
      Text(page.note_on_classes), R"(,"noteOnChanges":)", Text(page.note_on_changes),
      R"(,"classes":)", List(page.classes, ClassJson), R"(,"changes":)",
      List(page.changes, ChangeJson), R"(,"pictures":)", List(pictures, PictureJson),
      "}</script>\n<script>", kPageScript, "</script>\n");
}

}  // namespace ladle
