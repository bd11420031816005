#include "server/cli/owners.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <set>
#include <thread>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/config/yaml.h"
#include "ladle/v1/config.pb.h"
#include "server/security/connection_owners.h"
#include "server/server.h"

namespace ladle {
namespace {

bool IsReady(int socket, int16_t events) {
  pollfd asked = {socket, events, 0};
  return TEMP_FAILURE_RETRY(poll(&asked, 1, 0)) > 0;
}

}  // namespace

struct Owners::Owner {
  explicit Owner(int connected) : socket(connected) {}
  Owner(const Owner&) = delete;
  ~Owner() { close(socket); }

  const int socket;
  // Guarded by `mu_`.
  v1::Config held;
};

std::shared_ptr<Owners> Owners::Watch(std::function<void()> stop) {
  auto owners = std::make_shared<Owners>();
  std::thread([owners, stop = std::move(stop)] {
    int listens = 0;
    socklen_t length = sizeof listens;
    if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) == 0) {
      if (listens == 0) owners->Admit(dup(STDIN_FILENO));
      owners->WaitUntilAllAreGone(listens != 0);
      // Frees the socket's name for a successor, and turns away those who were about to join.
      std::ignore = std::freopen("/dev/null", "r", stdin);
    } else {
      for (char ignored = 0; read(STDIN_FILENO, &ignored, 1) > 0;) {
      }
    }
    stop();
  }).detach();
  return owners;
}

void Owners::SetServer(Server* server) {
  const absl::MutexLock lock(mu_);
  server_ = server;
}

std::vector<std::shared_ptr<Owners::Owner>> Owners::Present() {
  const absl::MutexLock lock(owners_mu_);
  std::erase_if(owners_, [](const auto& owner) { return IsReady(owner->socket, POLLRDHUP); });
  return owners_;
}

void Owners::WaitUntilAllAreGone(bool listens) {
  for (;;) {
    while (listens && IsReady(STDIN_FILENO, POLLIN)) {
      const int socket = accept4(STDIN_FILENO, nullptr, nullptr, SOCK_CLOEXEC);
      if (socket < 0) {
        // Descriptors have run out for now.
        absl::SleepFor(absl::Milliseconds(100));
      } else if (PeerIs(socket, geteuid())) {
        Admit(socket);
      } else {
        close(socket);
      }
    }
    const std::vector<std::shared_ptr<Owner>> present = Present();
    if (present.empty()) return;
    std::vector<pollfd> awaited = {{listens ? STDIN_FILENO : -1, POLLIN, 0}};
    for (const auto& owner : present) awaited.push_back({owner->socket, POLLRDHUP, 0});
    if (poll(awaited.data(), awaited.size(), -1) < 0) absl::SleepFor(absl::Milliseconds(100));
  }
}

void Owners::Admit(int socket) {
  const auto owner = std::make_shared<Owner>(socket);
  const absl::MutexLock lock(owners_mu_);
  owners_.push_back(owner);
  std::thread([self = shared_from_this(), owner] { self->Talk(*owner); }).detach();
}

void Owners::Talk(Owner& owner) {
  std::string request;
  std::array<char, 4096> piece = {};
  for (ssize_t n = 0; (n = TEMP_FAILURE_RETRY(read(owner.socket, &piece, piece.size()))) > 0;) {
    request.append(piece.data(), n);
    if (request.back() != '\0') continue;
    request.pop_back();
    std::string answer;
    const absl::Status status = Guarded([&] {
      LADLE_ASSIGN_OR_RETURN(answer, Answer(owner, request));
      return absl::OkStatus();
    });
    answer = absl::StrCat(status.raw_code(), " ", answer, status.message());
    std::erase(answer, '\0');
    TEMP_FAILURE_RETRY(send(owner.socket, answer.c_str(), answer.size() + 1, MSG_NOSIGNAL));
    request.clear();
  }
}

absl::StatusOr<std::string> Owners::Answer(Owner& owner, std::string_view request) {
  const absl::MutexLock lock(mu_, absl::Condition(this, &Owners::HasServer));
  if (request == "address") return server_->address();
  if (request == "reload") {
    LADLE_RETURN_IF_ERROR(server_->ReloadConfig());
  } else if (absl::ConsumePrefix(&request, "hold ")) {
    LADLE_RETURN_IF_ERROR(Hold(owner, request));
  } else {
    return Invalid("unknown request ", Quoted(request), "; the server may be too old");
  }
  return "";
}

absl::Status Owners::Hold(Owner& owner, std::string_view arguments) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(arguments, absl::MaxSplits(' ', 1));
  int64_t count = 0;
  if (!absl::SimpleAtoi(parts.first, &count)) return Invalid("hold needs a count");
  v1::Config wanted;
  LADLE_RETURN_IF_ERROR(ParseYaml(parts.second, "config", wanted));

  v1::Config all;
  for (const auto& other : Present()) all.MergeFrom(other.get() == &owner ? wanted : other->held);
  std::set<std::string> relisted;
  for (const auto& [name, spec] : wanted.datasets()) {
    const int64_t highest = listed_for_.try_emplace(name, count).first->second;
    if (count > highest) relisted.insert(name);
  }
  LADLE_RETURN_IF_ERROR(server_->ReplaceConfig(all, relisted));
  for (const std::string& name : relisted) listed_for_[name] = count;
  owner.held = std::move(wanted);
  return absl::OkStatus();
}

}  // namespace ladle
