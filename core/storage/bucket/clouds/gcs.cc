// How Google Cloud Storage's JSON API spells each request.

#include <simdjson.h>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/storage/bucket/clouds/cloud_bucket.h"
#include "core/storage/bucket/clouds/sdks.h"
#include "core/storage/checksums.h"

namespace ladle {
namespace {

using Json = simdjson::simdjson_result<simdjson::dom::element>;

// Asking for no more keeps a listing at a tenth of its size.
constexpr std::string_view kFields = "name,size,generation,timeCreated,crc32c";

// Empty if it is missing. This API gives its numbers as text too.
template <typename Value>
std::string TextOf(const Value& json) {
  std::string_view text;
  return json.get(text) == simdjson::SUCCESS ? std::string(text) : "";
}

std::string Endpoint() {
  const std::string chosen = Environment("CLOUD_STORAGE_EMULATOR_ENDPOINT");
  return chosen.empty() ? "https://storage.googleapis.com"
                        : std::string(absl::StripSuffix(chosen, "/"));
}

std::string MetadataOf(const CloudBucket::Target& target) {
  return absl::StrCat(R"({"metadata":{")", CloudBucket::kMarkName, R"(":")", target.mark, R"("}})");
}

class GcsBucket final : public CloudBucket {
 public:
  GcsBucket(const std::string& name, IsCancelled is_cancelled)
      : CloudBucket("gs://" + name, AuthoritiesFile(), LookUpGoogleCredentials, is_cancelled),
        objects_(absl::StrCat("/storage/v1/b/", UrlEncoded(name), "/o")) {}

  absl::StatusOr<Object> Stat(const std::string& key) override {
    LADLE_ASSIGN_OR_RETURN(
        const HttpResponse response,
        Send({.url = UrlOf(key, absl::StrCat("fields=", kFields, ",metadata"))}));
    simdjson::dom::parser parser;
    const Json json = parser.parse(response.body);
    LADLE_ASSIGN_OR_RETURN(FileInfo info, InfoIn(json));
    return Object{std::move(info), TextOf(json["metadata"][kMarkName])};
  }

  absl::StatusOr<ObjectPage> List(const ObjectQuery& query) override {
    std::string text =
        absl::StrCat("fields=nextPageToken,prefixes,items(", kFields,
                     ")&maxResults=", query.page_size, "&prefix=", UrlEncoded(query.prefix));
    if (query.depth == Depth::kOneLevel) text += "&delimiter=%2F";
    if (!query.from.empty()) text += "&startOffset=" + UrlEncoded(query.from);
    if (!query.page.empty()) text += "&pageToken=" + UrlEncoded(query.page);
    LADLE_ASSIGN_OR_RETURN(const HttpResponse response, Send({.url = UrlOf("", text)}));
    simdjson::dom::parser parser;
    const Json json = parser.parse(response.body);
    if (!json.is_object()) return NotUnderstood("a listing");
    ObjectPage page = {.next = TextOf(json["nextPageToken"])};
    simdjson::dom::array entries;
    if (json["prefixes"].get(entries) == simdjson::SUCCESS) {
      for (const simdjson::dom::element prefix : entries) {
        page.objects.push_back({.path = TextOf(prefix)});
      }
    }
    if (json["items"].get(entries) == simdjson::SUCCESS) {
      for (const simdjson::dom::element item : entries) {
        LADLE_ASSIGN_OR_RETURN(page.objects.emplace_back(), InfoIn(item));
      }
    }
    return page;
  }

  // It is of the whole content, however the object was uploaded or composed.
  absl::StatusOr<std::string> ChecksumMethodOf(const std::string&, std::string_view) override {
    return std::string(kCrc32cMethod);
  }

  HttpRequest Download(std::string_view key, std::string_view tag) const override {
    const std::string condition = tag.empty() ? "" : "&ifGenerationMatch=" + UrlEncoded(tag);
    // Otherwise GCS would inflate an object that was uploaded with gzip, and ignore the range.
    return {.url = UrlOf(key, "alt=media" + condition), .headers = {"Accept-Encoding: gzip"}};
  }

  absl::Status Put(const Target& target, std::string_view content) override {
    // The mark is random, so no content has it.
    const std::string line = "--" + target.mark;
    const std::string body = absl::StrCat(
        line, "\r\nContent-Type: application/json\r\n\r\n", MetadataOf(target), "\r\n", line,
        "\r\nContent-Type: application/octet-stream\r\n\r\n", content, "\r\n", line, "--\r\n");
    return Send({"POST",
                 UploadUrlOf(target, "multipart"),
                 {"Content-Type: multipart/related; boundary=" + target.mark},
                 body})
        .status();
  }

  absl::StatusOr<std::unique_ptr<Upload>> StartUpload(const Target& target) override {
    const std::string metadata = MetadataOf(target);
    const HttpRequest request = {
        "POST", UploadUrlOf(target, "resumable"), {"Content-Type: application/json"}, metadata};
    LADLE_ASSIGN_OR_RETURN(const HttpResponse response, Send(request));
    std::string session = response.Header("location");
    if (session.empty()) return NotUnderstood("the start of an upload");
    return std::make_unique<ResumableUpload>(*this, std::move(session));
  }

  absl::Status Remove(const std::string& key) override {
    return Send({"DELETE", UrlOf(key, "prettyPrint=false")}).status();
  }

 private:
  class ResumableUpload final : public Upload {
   public:
    ResumableUpload(GcsBucket& bucket, std::string url) : bucket_(bucket), url_(std::move(url)) {}

    // GCS may keep only the start of what it is sent. It passes over bytes that it has already, so
    // a request can be tried again as it is.
    absl::Status Add(std::string_view part, bool is_last) override {
      const uint64_t end = kept_ + part.size();
      while (kept_ < end) {
        const std::string range = absl::StrCat("Content-Range: bytes ", kept_, "-", end - 1, "/",
                                               is_last ? absl::StrCat(end) : "*");
        const HttpRequest request = {"PUT",
                                     url_,
                                     {range, "Content-Type: application/octet-stream"},
                                     part.substr(part.size() - (end - kept_))};
        LADLE_ASSIGN_OR_RETURN(const HttpResponse response, bucket_.Send(request));
        if (response.ok() && is_last) return absl::OkStatus();
        uint64_t last = 0;
        if (!absl::SimpleAtoi(absl::StripPrefix(response.Header("range"), "bytes=0-"), &last) ||
            last < kept_) {
          break;
        }
        kept_ = last + 1;
      }
      if (kept_ == end && !is_last) return absl::OkStatus();
      return absl::UnavailableError("the bucket did not keep a part of the upload");
    }

    void Abandon() override { bucket_.SendOnce({"DELETE", url_}).IgnoreError(); }

   private:
    GcsBucket& bucket_;
    const std::string url_;
    uint64_t kept_ = 0;
  };

  template <typename Value>
  static absl::StatusOr<FileInfo> InfoIn(const Value& object) {
    uint64_t size = 0;
    absl::Time created;
    if (!absl::SimpleAtoi(TextOf(object["size"]), &size) ||
        !absl::ParseTime(absl::RFC3339_full, TextOf(object["timeCreated"]), &created, nullptr)) {
      return NotUnderstood("an object's description");
    }
    return Describe(TextOf(object["name"]), size, created, TextOf(object["generation"]),
                    TextOf(object["crc32c"]));
  }

  std::string UrlOf(std::string_view key, std::string_view query) const {
    return absl::StrCat(endpoint_, objects_, key.empty() ? "" : "/", UrlEncoded(key), "?", query,
                        PayerParameter());
  }

  std::string UploadUrlOf(const Target& target, std::string_view type) const {
    return absl::StrCat(
        endpoint_, "/upload", objects_, "?uploadType=", type, "&name=", UrlEncoded(target.key),
        target.if_exists == IfExists::kFail ? "&ifGenerationMatch=0" : "", PayerParameter());
  }

  std::string PayerParameter() const {
    return payer_.empty() ? "" : "&userProject=" + UrlEncoded(payer_);
  }

  void Authorize(const Credentials& credentials, HttpRequest& request) override {
    if (!credentials.token.empty()) {
      request.headers.push_back("Authorization: Bearer " + credentials.token);
    }
  }

  std::string CauseIn(const HttpResponse& response) const override {
    simdjson::dom::parser parser;
    const Json json = parser.parse(response.body);
    // A download's failure is plain text.
    return json.is_object() ? TextOf(json["error"]["message"]) : response.body;
  }

  const std::string endpoint_ = Endpoint();
  const std::string payer_ = Environment("GS_USER_PROJECT");
  const std::string objects_;
};

}  // namespace

std::unique_ptr<CloudBucket> NewGcsBucket(const std::string& name, IsCancelled is_cancelled) {
  return std::make_unique<GcsBucket>(name, is_cancelled);
}

}  // namespace ladle
