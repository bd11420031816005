// How S3 spells each request.

#include <aws/core/utils/xml/XmlSerializer.h>
#include <openssl/sha.h>

#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "core/base/status.h"
#include "core/storage/bucket/clouds/cloud_bucket.h"
#include "core/storage/bucket/clouds/sdks.h"
#include "core/storage/checksums.h"

namespace ladle {
namespace {

using Aws::Utils::Xml::XmlDocument;
using Aws::Utils::Xml::XmlNode;

constexpr int kMaxParts = 10'000;
// Joining the parts of a large object can take minutes, in which some services send nothing.
constexpr absl::Duration kMaxJoining = absl::Minutes(10);

// Empty if there is no such child.
std::string TextOf(const XmlNode& parent, const char* name) {
  XmlNode child = parent.FirstChild(name);
  return child.IsNull() ? "" : Aws::Utils::Xml::DecodeEscapedXmlText(child.GetText());
}

// An answer's body, and its root if that has the expected name.
struct Xml {
  Xml(const std::string& text, std::string_view root_name)
      : document(XmlDocument::CreateFromXmlString(text)) {
    if (!document.WasParseSuccessful()) return;
    XmlNode node = document.GetRootElement();
    if (!node.IsNull() && node.GetName() == root_name) root.emplace(node);
  }
  Xml(const Xml&) = delete;

  std::string Text(const char* name) const { return root ? TextOf(*root, name) : ""; }

  XmlDocument document;
  std::optional<XmlNode> root;
};

FileInfo DescribeByEtag(std::string key, uint64_t size, absl::Time modified, std::string etag) {
  // Some services leave the quotes out in a listing.
  if (!etag.empty() && !etag.ends_with('"')) etag = absl::StrCat("\"", etag, "\"");
  return CloudBucket::Describe(std::move(key), size, modified, etag,
                               absl::StrReplaceAll(etag, {{"\"", ""}}));
}

std::string Sha256InHex(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash = {};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), hash.data());
  return absl::BytesToHexString({reinterpret_cast<const char*>(hash.data()), hash.size()});
}

HttpRequest RequestFor(std::string method, std::string_view key, std::string_view query = "") {
  HttpRequest request = {std::move(method), absl::StrCat("/", UrlEncoded(key, "/"), query)};
  if (request.method != "GET" && request.method != "HEAD") {
    request.headers.emplace_back("Content-Type: application/octet-stream");
  }
  return request;
}

void AddMark(const CloudBucket::Target& target, HttpRequest& request) {
  request.headers.push_back(absl::StrCat("x-amz-meta-", CloudBucket::kMarkName, ": ", target.mark));
}

void AddCondition(const CloudBucket::Target& target, HttpRequest& request) {
  if (target.if_exists == IfExists::kFail) request.headers.emplace_back("If-None-Match: *");
}

class S3Bucket final : public CloudBucket {
 public:
  S3Bucket(const std::string& name, S3Site site, std::string authorities, IsCancelled is_cancelled)
      : CloudBucket("s3://" + name, std::move(authorities), LookUpAwsCredentials, is_cancelled),
        name_(name),
        site_(std::move(site)) {}

  absl::StatusOr<Object> Stat(const std::string& key) override {
    LADLE_ASSIGN_OR_RETURN(const HttpResponse response, Send(RequestFor("HEAD", key)));
    uint64_t size = 0;
    absl::Time modified;
    if (!absl::SimpleAtoi(response.Header("content-length"), &size) ||
        !absl::ParseTime("%a, %d %b %Y %H:%M:%S GMT", response.Header("last-modified"), &modified,
                         nullptr)) {
      return NotUnderstood("an object's description");
    }
    return Object{DescribeByEtag(key, size, modified, response.Header("etag")),
                  response.Header(absl::StrCat("x-amz-meta-", kMarkName))};
  }

  absl::StatusOr<ObjectPage> List(const ObjectQuery& query) override {
    // XML cannot hold every character that a key can.
    std::string text = absl::StrCat("?list-type=2&encoding-type=url&max-keys=", query.page_size,
                                    "&prefix=", UrlEncoded(query.prefix));
    if (query.depth == Depth::kOneLevel) text += "&delimiter=%2F";
    if (!query.page.empty()) {
      text += "&continuation-token=" + UrlEncoded(query.page);
    } else if (!query.from.empty()) {
      text += "&start-after=" + UrlEncoded(query.from);
    }
    LADLE_ASSIGN_OR_RETURN(const HttpResponse response, Send(RequestFor("GET", "", text)));
    const Xml xml(response.body, "ListBucketResult");
    ObjectPage page = {.next = xml.Text("NextContinuationToken")};
    if (!xml.root || (xml.Text("IsTruncated") == "true" && page.next.empty())) {
      return NotUnderstood("a listing");
    }
    const bool is_encoded = xml.Text("EncodingType") == "url";
    const auto key_in = [&](const XmlNode& node, const char* name) {
      return is_encoded ? UrlDecoded(TextOf(node, name)) : TextOf(node, name);
    };
    for (XmlNode node = xml.root->FirstChild(); !node.IsNull(); node = node.NextNode()) {
      const std::string kind = node.GetName();
      if (kind == "CommonPrefixes") page.objects.push_back({.path = key_in(node, "Prefix")});
      if (kind != "Contents") continue;
      uint64_t size = 0;
      absl::Time modified;
      if (!absl::SimpleAtoi(TextOf(node, "Size"), &size) ||
          !absl::ParseTime(absl::RFC3339_full, TextOf(node, "LastModified"), &modified, nullptr)) {
        return NotUnderstood("a listing");
      }
      page.objects.push_back(
          DescribeByEtag(key_in(node, "Key"), size, modified, TextOf(node, "ETag")));
    }
    return page;
  }

  // The ETag of an object that was uploaded in parts ends in a dash and their number. Under a key
  // from KMS it looks like an MD5, but is none.
  absl::StatusOr<std::string> ChecksumMethodOf(const std::string& key,
                                               std::string_view checksum) override {
    const bool has_parts = absl::StrContains(checksum, '-');
    const HttpRequest request = RequestFor("HEAD", key, has_parts ? "?partNumber=1" : "");
    // A service that does not know the question says so at once, and Send() would go on asking.
    absl::StatusOr<HttpResponse> answer = SendOnce(request);
    if (answer.ok() && (answer->status == 400 || answer->status == 501)) return "";
    if (!answer.ok() || !answer->ok()) answer = Send(request);
    LADLE_ASSIGN_OR_RETURN(const HttpResponse response, std::move(answer));
    uint64_t part_bytes = 0;
    if (response.Header("x-amz-server-side-encryption").starts_with("aws:kms") ||
        !absl::SimpleAtoi(response.Header("content-length"), &part_bytes)) {
      return "";
    }
    return Md5Method(has_parts ? part_bytes : 0);
  }

  HttpRequest Download(std::string_view key, std::string_view tag) const override {
    HttpRequest request = RequestFor("GET", key);
    if (!tag.empty()) request.headers.push_back(absl::StrCat("If-Match: ", tag));
    return request;
  }

  absl::Status Put(const Target& target, std::string_view content) override {
    HttpRequest request = RequestFor("PUT", target.key);
    AddMark(target, request);
    AddCondition(target, request);
    request.body = content;
    return Send(request).status();
  }

  absl::StatusOr<std::unique_ptr<Upload>> StartUpload(const Target& target) override {
    HttpRequest request = RequestFor("POST", target.key, "?uploads=");
    AddMark(target, request);
    LADLE_ASSIGN_OR_RETURN(const HttpResponse response, Send(request));
    const std::string id = Xml(response.body, "InitiateMultipartUploadResult").Text("UploadId");
    if (id.empty()) return NotUnderstood("the start of an upload");
    return std::make_unique<MultipartUpload>(*this, target, id);
  }

  absl::Status Remove(const std::string& key) override {
    return Send(RequestFor("DELETE", key)).status();
  }

 private:
  class MultipartUpload final : public Upload {
   public:
    MultipartUpload(S3Bucket& bucket, Target target, std::string_view id)
        : bucket_(bucket), target_(std::move(target)), query_("?uploadId=" + UrlEncoded(id)) {}

    absl::Status Add(std::string_view part, bool is_last) override {
      if (++parts_ > kMaxParts) {
        return absl::ResourceExhaustedError(
            absl::StrCat("a file in S3 can have at most ", kMaxParts * kPartBytes >> 30, " GiB"));
      }
      HttpRequest put =
          RequestFor("PUT", target_.key, absl::StrCat(query_, "&partNumber=", parts_));
      put.body = part;
      LADLE_ASSIGN_OR_RETURN(const HttpResponse response, bucket_.Send(put));
      absl::StrAppend(&list_, "<Part><PartNumber>", parts_, "</PartNumber><ETag>",
                      absl::StrReplaceAll(response.Header("etag"), {{"&", "&amp;"}, {"<", "&lt;"}}),
                      "</ETag></Part>");
      if (!is_last) return absl::OkStatus();
      list_ += "</CompleteMultipartUpload>";
      HttpRequest join = RequestFor("POST", target_.key, query_);
      AddCondition(target_, join);
      join.body = list_;
      join.max_silence = kMaxJoining;
      return bucket_.Send(join).status();
    }

    void Abandon() override {
      bucket_.SendOnce(RequestFor("DELETE", target_.key, query_)).IgnoreError();
    }

   private:
    S3Bucket& bucket_;
    const Target target_;
    const std::string query_;
    int parts_ = 0;
    std::string list_ =
        R"(<CompleteMultipartUpload xmlns="http://s3.amazonaws.com/doc/2006-03-01/">)";
  };

  void Authorize(const Credentials& credentials, HttpRequest& request) override {
    const S3Site site = Site();
    request.url.insert(0, site.url);
    if (requester_pays_) request.headers.emplace_back("x-amz-request-payer: requester");
    if (credentials.key.empty()) return;
    request.signer = {site.scope, credentials.key, credentials.secret};
    // S3 refuses a body that does not match this, so no damage on the way goes unseen.
    request.headers.push_back("x-amz-content-sha256: " + Sha256InHex(request.body));
    if (!credentials.token.empty()) {
      request.headers.push_back("x-amz-security-token: " + credentials.token);
    }
  }

  bool CallsForAnotherTry(const HttpRequest& request, const HttpResponse& response) override {
    // S3 starts its answer before it has joined an upload's parts, so the failure is in the body.
    if (response.ok()) {
      return request.method == "POST" && request.body.starts_with("<") &&
             !Xml(response.body, "CompleteMultipartUploadResult").root;
    }
    return (response.status == 301 || response.status == 307 || response.status == 400) &&
           FollowRegion(response);
  }

  // Requests start in the configured region, and move when an answer names another. So there is no
  // look-up whose failure could be kept.
  bool FollowRegion(const HttpResponse& response) {
    std::string region = response.Header("x-amz-bucket-region");
    if (region.empty()) {
      const absl::StatusOr<HttpResponse> bucket = SendOnce(RequestFor("HEAD", ""));
      if (bucket.ok()) region = bucket->Header("x-amz-bucket-region");
    }
    if (!region.empty() && region != Site().region) {
      if (absl::StatusOr<S3Site> site = FindS3Site(name_, region); site.ok()) {
        const absl::MutexLock lock(mu_);
        site_ = *std::move(site);
        return true;
      }
    }
    // Another thread may have moved since this request was made. A 400 is tried again anyway.
    return response.status != 400;
  }

  std::string CauseIn(const HttpResponse& response) const override {
    const Xml xml(response.body, "Error");
    const std::string message = xml.Text("Message");
    return absl::StrCat(xml.Text("Code"), message.empty() ? "" : ": ", message);
  }

  S3Site Site() {
    const absl::MutexLock lock(mu_);
    return site_;
  }

  const std::string name_;
  const bool requester_pays_ =
      absl::EqualsIgnoreCase(Environment("AWS_REQUEST_PAYER"), "requester") ||
      IsSwitchedOn("AWS_REQUEST_PAYER");
  absl::Mutex mu_;
  S3Site site_ ABSL_GUARDED_BY(mu_);
};

}  // namespace

absl::StatusOr<std::unique_ptr<CloudBucket>> NewS3Bucket(const std::string& name,
                                                         IsCancelled is_cancelled) {
  LADLE_ASSIGN_OR_RETURN(S3Site site, FindS3Site(name, ""));
  std::string authorities = AwsSetting("AWS_CA_BUNDLE", "ca_bundle");
  if (authorities.empty()) authorities = AuthoritiesFile();
  return std::make_unique<S3Bucket>(name, std::move(site), std::move(authorities), is_cancelled);
}

}  // namespace ladle
