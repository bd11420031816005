// The object store: finds a path's bucket, and does all that is the same in both clouds.

#include <map>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/storage/bucket/clouds/cloud_bucket.h"

namespace ladle {
namespace {

constexpr size_t kSchemeBytes = std::string_view("s3://").size();
// In both clouds.
constexpr size_t kMaxKeyBytes = 1024;

std::string RandomMark() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8),
                      absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8));
}

absl::StatusOr<size_t> ReadRange(CloudBucket& bucket, HttpRequest request, uint64_t offset,
                                 absl::Span<char> buffer) {
  request.headers.push_back(absl::StrCat("Range: bytes=", offset, "-", offset + buffer.size() - 1));
  request.into = buffer;
  LADLE_ASSIGN_OR_RETURN(const HttpResponse response, bucket.Send(request));
  if (response.is_too_long || (response.status != 206 && offset > 0)) {
    return absl::DataLossError("the bucket does not serve ranges of this object");
  }
  if (response.filled < buffer.size()) return absl::FailedPreconditionError("it has been cut");
  return response.filled;
}

// Holds at most one part in memory.
absl::Status WriteObject(CloudBucket& bucket, const CloudBucket::Target& target,
                         FileSystem::Writer write) {
  std::string part;
  std::unique_ptr<CloudBucket::Upload> upload;
  const absl::Cleanup abandon = [&] {
    if (upload != nullptr) upload->Abandon();
  };
  LADLE_RETURN_IF_ERROR(write([&](std::string_view bytes) -> absl::Status {
    // A full part waits for the next byte, so that the last one is never empty.
    while (part.size() + bytes.size() > CloudBucket::kPartBytes) {
      const size_t room = CloudBucket::kPartBytes - part.size();
      part.append(bytes.substr(0, room));
      bytes.remove_prefix(room);
      if (upload == nullptr) {
        LADLE_ASSIGN_OR_RETURN(upload, bucket.StartUpload(target));
      }
      LADLE_RETURN_IF_ERROR(upload->Add(part, /*is_last=*/false));
      part.clear();
    }
    part.append(bytes);
    return absl::OkStatus();
  }));
  absl::Status status =
      upload == nullptr ? bucket.Put(target, part) : upload->Add(part, /*is_last=*/true);
  if (status.ok()) upload = nullptr;
  if (!absl::IsFailedPrecondition(status) && !absl::IsNotFound(status)) return status;

  // An earlier try may have made the object, or ended the upload, without our hearing of it.
  const absl::StatusOr<CloudBucket::Object> found = bucket.Stat(target.key);
  if (absl::IsNotFound(found.status())) return status;
  LADLE_RETURN_IF_ERROR(found.status());
  if (found->mark == target.mark) return absl::OkStatus();
  return target.if_exists == IfExists::kFail ? absl::FailedPreconditionError("") : status;
}

class CloudStore final : public ObjectStore {
 public:
  explicit CloudStore(IsCancelled is_cancelled) : is_cancelled_(is_cancelled) {}

  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    LADLE_ASSIGN_OR_RETURN(const Place place, FindObject(path));
    LADLE_ASSIGN_OR_RETURN(CloudBucket::Object object, place.bucket->Stat(place.key));
    object.info.path = path;
    return std::move(object.info);
  }

  absl::StatusOr<ObjectPage> List(const ObjectQuery& query) override {
    LADLE_ASSIGN_OR_RETURN(const Place place, Find(query.prefix));
    if (place.key.size() > kMaxKeyBytes) return ObjectPage();
    ObjectQuery of_keys = query;
    of_keys.prefix = place.key;
    of_keys.from.erase(0, place.root.size());
    absl::StatusOr<ObjectPage> page = place.bucket->List(of_keys);
    if (absl::IsNotFound(page.status())) return absl::NotFoundError("no such bucket");
    LADLE_RETURN_IF_ERROR(page.status());
    for (FileInfo& object : page->objects) object.path.insert(0, place.root);
    return page;
  }

  absl::StatusOr<std::string> ChecksumMethodOf(const FileInfo& object) override {
    LADLE_ASSIGN_OR_RETURN(const Place place, FindObject(object.path));
    return place.bucket->ChecksumMethodOf(place.key, object.checksum);
  }

  absl::StatusOr<Reader> Open(const FileInfo& object) override {
    LADLE_ASSIGN_OR_RETURN(const Place place, FindObject(object.path));
    return [bucket = place.bucket,
            request = place.bucket->Download(place.key, CloudBucket::TagOf(object.version))](
               uint64_t offset, absl::Span<char> buffer) {
      return ReadRange(*bucket, request, offset, buffer);
    };
  }

  absl::StatusOr<std::string> Load(const std::string& path, size_t max_bytes) override {
    LADLE_ASSIGN_OR_RETURN(const Place place, FindObject(path));
    HttpRequest request = place.bucket->Download(place.key, "");
    request.max_bytes = max_bytes;
    LADLE_ASSIGN_OR_RETURN(HttpResponse response, place.bucket->Send(request));
    if (response.is_too_long) return absl::OutOfRangeError("the object is too large");
    return std::move(response.body);
  }

  absl::Status Write(const std::string& path, IfExists if_exists,
                     FileSystem::Writer write) override {
    LADLE_ASSIGN_OR_RETURN(const Place place, FindObject(path));
    absl::Status written;
    absl::Status status =
        WriteObject(*place.bucket, {place.key, if_exists, RandomMark()}, [&](auto append) {
          // GCS may find the name taken as soon as the first part is appended.
          return written = write([&](std::string_view bytes) { return Named(append(bytes)); });
        });
    return written.ok() ? Named(std::move(status)) : written;
  }

  absl::Status Remove(const std::string& path) override {
    LADLE_ASSIGN_OR_RETURN(const Place place, FindObject(path));
    const absl::Status status = place.bucket->Remove(place.key);
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

 private:
  struct Place {
    CloudBucket* bucket;
    // Such as "s3://bucket/".
    std::string root;
    std::string key;
  };

  // What a request's failure means to a writer.
  static absl::Status Named(absl::Status status) {
    if (absl::IsFailedPrecondition(status)) return absl::AlreadyExistsError("File exists");
    if (absl::IsNotFound(status)) return absl::NotFoundError("no such bucket, or upload in it");
    return status;
  }

  absl::StatusOr<Place> Find(const std::string& path) {
    const size_t end = std::min(path.find('/', kSchemeBytes), path.size());
    const std::string name = path.substr(kSchemeBytes, end - kSchemeBytes);
    if (name.empty()) return Invalid("names no bucket");
    if (name.find_first_of("@:") != std::string::npos) {
      return Invalid("a path cannot hold credentials or an endpoint; give them in the environment");
    }
    if (name.find_first_of("*?[") != std::string::npos) {
      return Invalid("a bucket's name cannot be a pattern");
    }
    std::string root = path.substr(0, end) + "/";
    const absl::MutexLock lock(mu_);
    std::unique_ptr<CloudBucket>& bucket = buckets_[root];
    if (bucket == nullptr) {
      LADLE_ASSIGN_OR_RETURN(bucket, path.starts_with("s3") ? NewS3Bucket(name, is_cancelled_)
                                                            : NewGcsBucket(name, is_cancelled_));
    }
    return Place{bucket.get(), std::move(root), path.substr(std::min(end + 1, path.size()))};
  }

  absl::StatusOr<Place> FindObject(const std::string& path) {
    LADLE_ASSIGN_OR_RETURN(Place place, Find(path));
    // In a URL, dots would lead to another object.
    const std::string parts = absl::StrCat("/", place.key, "/");
    if (place.key.empty() || place.key.size() > kMaxKeyBytes || absl::StrContains(parts, "/./") ||
        absl::StrContains(parts, "/../")) {
      return absl::NotFoundError("no such object");
    }
    return place;
  }

  const IsCancelled is_cancelled_;
  absl::Mutex mu_;
  // Each has its own region and connections, so the troubles of one leave the others alone.
  std::map<std::string, std::unique_ptr<CloudBucket>> buckets_ ABSL_GUARDED_BY(mu_);
};

}  // namespace
}  // namespace ladle

ladle::ObjectStore* LadleObjectStore(bool (*is_cancelled)()) {
  // Never destroyed: the libraries' own statics may be gone by then.
  static auto* const store = new ladle::CloudStore(is_cancelled);
  return store;
}
