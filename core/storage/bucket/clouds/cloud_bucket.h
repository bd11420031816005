#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "core/storage/bucket/clouds/http.h"
#include "core/storage/bucket/clouds/keychain.h"
#include "core/storage/bucket/object_store.h"

namespace ladle {

// One bucket. Each cloud says how its requests are spelled, and this class tries them again and
// turns their answers into statuses. It names objects by their keys, also in ObjectQuery and
// FileInfo. Thread-safe.
class CloudBucket {
 public:
  // Each object that we write has a random mark under this name in its metadata. When the answer to
  // a write was lost, the mark tells whether the object is ours.
  static constexpr std::string_view kMarkName = "ladle-write";
  // A multiple of 256 KiB, as GCS requires.
  static constexpr size_t kPartBytes = 16 << 20;

  struct Object {
    FileInfo info;
    std::string mark;
  };
  struct Target {
    std::string key;
    IfExists if_exists;
    std::string mark;
  };
  // An object on its way in parts, all but the last of kPartBytes. It appears with the last.
  class Upload {
   public:
    virtual ~Upload() = default;
    virtual absl::Status Add(std::string_view part, bool is_last) = 0;
    // Lets the bucket drop the parts.
    virtual void Abandon() = 0;
  };

  virtual ~CloudBucket() = default;

  virtual absl::StatusOr<Object> Stat(const std::string& key) = 0;
  virtual absl::StatusOr<ObjectPage> List(const ObjectQuery& query) = 0;
  virtual absl::StatusOr<std::string> ChecksumMethodOf(const std::string& key,
                                                       std::string_view checksum) = 0;
  // The request for an object's content, which must have this `tag` unless that is empty.
  virtual HttpRequest Download(std::string_view key, std::string_view tag) const = 0;
  virtual absl::Status Put(const Target& target, std::string_view content) = 0;
  virtual absl::StatusOr<std::unique_ptr<Upload>> StartUpload(const Target& target) = 0;
  virtual absl::Status Remove(const std::string& key) = 0;

  // Gives only successful answers. NOT_FOUND is a 404, and FAILED_PRECONDITION a condition or range
  // that does not hold. Authorize() completes the request's URL.
  absl::StatusOr<HttpResponse> Send(const HttpRequest& request);

  // The `tag` is S3's ETag or GCS's generation. Cached indexes are kept under these versions.
  static FileInfo Describe(std::string key, uint64_t size, absl::Time modified,
                           std::string_view tag, std::string checksum);
  static std::string_view TagOf(std::string_view version);

 protected:
  CloudBucket(std::string name, std::string authorities, Keychain::LookUp look_up,
              IsCancelled is_cancelled);

  // One try, with any answer. The credentials that it used are blanked out of a failure's body.
  absl::StatusOr<HttpResponse> SendOnce(HttpRequest request);

  static absl::Status NotUnderstood(std::string_view what);

 private:
  virtual void Authorize(const Credentials& credentials, HttpRequest& request) = 0;
  // Whether an answer calls for another try, whatever its status says.
  virtual bool CallsForAnotherTry(const HttpRequest&, const HttpResponse&) { return false; }
  // What the body of a failure says, if anything.
  virtual std::string CauseIn(const HttpResponse& response) const = 0;

  std::string Summary(const HttpResponse& response) const;
  bool Pause(absl::Duration time) const;

  const IsCancelled is_cancelled_;
  HttpClient http_;
  Keychain keychain_;
  // Whether the bucket has ever let us read, and write.
  std::array<std::atomic<bool>, 2> was_allowed_ = {};
};

// Neither makes a request. Errors are mistakes in the environment's settings.
absl::StatusOr<std::unique_ptr<CloudBucket>> NewS3Bucket(const std::string& name,
                                                         IsCancelled is_cancelled);
std::unique_ptr<CloudBucket> NewGcsBucket(const std::string& name, IsCancelled is_cancelled);

}  // namespace ladle
