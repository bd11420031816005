#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace ladle {

class Server;

// The processes that a server with `--exit-with-stdin` lives for, and what they ask of it.
//
// Standard input stands for one owner. If it is a listening socket, each connection to it from this
// user is an owner instead. Once the last has gone none can join, so whoever gets an answer has the
// server for as long as the connection stays open.
//
// On a socket an owner may send requests, one at a time. Each, and each answer, ends with a zero
// byte. An answer is a status code, a space, and the result or the error's message.
//
//   address         Gives the address of the data port.
//   reload          As SIGHUP does for the config, but answers when it is over.
//   hold N CONFIG   Makes the datasets of CONFIG this owner's. The server then has those of all its
//                   owners and no others. N counts the asking process's requests, and a dataset's
//                   files are listed again only for a higher N than before: so once for all ranks.
//
// Unlike trainers, owners may name paths, since they are the server's own user. Thread-safe.
class Owners : public std::enable_shared_from_this<Owners> {
 public:
  // Calls `stop`, on another thread, when the last owner has gone.
  static std::shared_ptr<Owners> Watch(std::function<void()> stop);

  // Requests wait while there is no server. This waits for one that is in progress.
  void SetServer(Server* server);

 private:
  struct Owner;

  void WaitUntilAllAreGone(bool listens);
  // Each open connection.
  std::vector<std::shared_ptr<Owner>> Present();
  void Admit(int socket);
  void Talk(Owner& owner);
  absl::StatusOr<std::string> Answer(Owner& owner, std::string_view request);
  absl::Status Hold(Owner& owner, std::string_view arguments) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool HasServer() const ABSL_SHARED_LOCKS_REQUIRED(mu_) { return server_ != nullptr; }

  // Held throughout a request, which may take minutes.
  absl::Mutex mu_ ABSL_ACQUIRED_BEFORE(owners_mu_);
  Server* server_ ABSL_GUARDED_BY(mu_) = nullptr;
  // The highest N with which each dataset has been asked for.
  std::map<std::string, int64_t> listed_for_ ABSL_GUARDED_BY(mu_);
  absl::Mutex owners_mu_;
  std::vector<std::shared_ptr<Owner>> owners_ ABSL_GUARDED_BY(owners_mu_);
};

}  // namespace ladle
