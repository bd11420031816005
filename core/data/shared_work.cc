#include "core/data/shared_work.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/storage/folder.h"

namespace ladle {
namespace {

// GCS takes one write a second to an object.
constexpr absl::Duration kRenewEvery = absl::Seconds(2);
// These are by the watcher's own clock, so clocks need not agree. The second is for a process that
// lives, but hangs on its shard.
constexpr absl::Duration kAbandoned = absl::Seconds(15);
constexpr absl::Duration kLongestWait = absl::Minutes(30);
constexpr size_t kMaxClaimBytes = 64;

std::string NewToken() { return absl::StrCat(std::random_device()()); }

// This process's claims, and what it has seen of the others'. Thread-safe.
class Claims {
 public:
  Claims(const Storage& storage, int threads)
      : folder_(JoinPath(storage.cache.shared_folder(), ".claims"), "", storage),
        system_(FileSystem::Of(folder_.path())),
        renewer_([this, threads] {
          while (!done_.WaitForNotificationWithTimeout(kRenewEvery)) Renew(threads);
        }) {}
  ~Claims() { done_.Notify(); }

  // False while another process is at work on it.
  bool Take(const std::string& name) {
    const absl::StatusOr<std::string> token = ReadWholeFile(folder_.PathOf(name), kMaxClaimBytes);
    if (token.ok() && !IsAbandoned(name, *token)) return false;
    const absl::Status written = token.ok() ? Rewrite(name) : Create(name);
    // A claim that is there but cannot be read could never be seen to be abandoned.
    if (absl::IsAlreadyExists(written) && !IsAbandoned(name, "")) return false;
    const absl::MutexLock lock(mu_);
    if (written.ok()) held_.insert(name);
    return true;
  }

  void Release(const std::string& name) {
    {
      const absl::MutexLock lock(mu_);
      if (held_.erase(name) == 0) return;
      // A renewal that is under way would bring the file back.
      const auto is_idle = [&]()
                               ABSL_NO_THREAD_SAFETY_ANALYSIS { return !renewing_.contains(name); };
      mu_.Await(absl::Condition(&is_idle));
    }
    folder_.Remove(name).IgnoreError();
  }

 private:
  struct Sighting {
    std::string token;
    absl::Time first = absl::Now();
    absl::Time changed = first;
  };

  bool IsAbandoned(const std::string& name, const std::string& token) {
    const absl::MutexLock lock(mu_);
    Sighting& seen = seen_[name];
    const absl::Time now = absl::Now();
    if (std::exchange(seen.token, token) != token) seen.changed = now;
    return now - seen.changed > kAbandoned || now - seen.first > kLongestWait;
  }

  absl::Status Create(const std::string& name) const {
    if (system_.is_remote()) {
      return folder_.Create(name, [](Folder::Append append) { return append(NewToken()); });
    }
    // Folder::Create() waits for the disk, which takes longer than indexing a local shard.
    std::error_code ignored;
    std::filesystem::create_directories(folder_.path(), ignored);
    const int file =
        open(folder_.PathOf(name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0) return absl::ErrnoToStatus(errno, name);
    close(file);
    return absl::OkStatus();
  }

  absl::Status Rewrite(const std::string& name) const {
    return system_.Replace(folder_.PathOf(name), {NewToken()});
  }

  void Renew(int threads) {
    std::vector<std::string> names;
    {
      const absl::MutexLock lock(mu_);
      renewing_ = held_;
      names.assign(held_.begin(), held_.end());
    }
    InParallel(std::ssize(names), threads, [&](int64_t i) {
      Rewrite(names[i]).IgnoreError();
      return absl::OkStatus();
    }).IgnoreError();
    const absl::MutexLock lock(mu_);
    renewing_.clear();
  }

  const Folder folder_;
  const FileSystem& system_;
  absl::Mutex mu_;
  std::set<std::string> held_ ABSL_GUARDED_BY(mu_);
  std::set<std::string> renewing_ ABSL_GUARDED_BY(mu_);
  std::map<std::string, Sighting> seen_ ABSL_GUARDED_BY(mu_);
  absl::Notification done_;
  std::jthread renewer_;
};

}  // namespace

Cache SharedIfAny(const Cache& cache) {
  return cache.shared_folder().empty() ? cache : Cache("", 0, cache.shared_folder());
}

absl::Status ShareWork(const Storage& storage, int threads, int64_t count,
                       absl::FunctionRef<std::string(int64_t)> name_of,
                       absl::FunctionRef<absl::StatusOr<bool>(int64_t, MayRead)> attempt) {
  if (storage.cache.shared_folder().empty() || count == 0) {
    return InParallel(count, threads,
                      [&](int64_t i) { return attempt(i, MayRead::kYes).status(); });
  }
  // Processes that start far apart seldom want the same piece.
  std::vector<int64_t> pending(count);
  std::iota(pending.begin(), pending.end(), 0);
  std::ranges::rotate(pending, pending.begin() + std::random_device()() % count);

  constexpr int64_t kDone = -1;
  Claims claims(storage, threads);
  for (absl::Duration pause = absl::Milliseconds(50);; pause = std::min(2 * pause, kRenewEvery)) {
    LADLE_RETURN_IF_ERROR(InParallel(std::ssize(pending), threads, [&](int64_t i) -> absl::Status {
      LADLE_ASSIGN_OR_RETURN(const bool was_stored, attempt(pending[i], MayRead::kNo));
      if (!was_stored) {
        const std::string name = HashAsText(Hash(name_of(pending[i])));
        if (!claims.Take(name)) return absl::OkStatus();
        const absl::Cleanup release = [&] { claims.Release(name); };
        LADLE_RETURN_IF_ERROR(attempt(pending[i], MayRead::kYes).status());
      }
      pending[i] = kDone;
      return absl::OkStatus();
    }));
    std::erase(pending, kDone);
    if (pending.empty()) return absl::OkStatus();
    LOG_EVERY_N_SEC(INFO, 30) << "waiting for " << pending.size()
                              << " shards that other processes are reading";
    absl::SleepFor(pause);
  }
}

}  // namespace ladle
