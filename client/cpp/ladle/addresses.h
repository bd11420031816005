// Turns addresses into replicas, and follows a name's as they come and go.

#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ladle/clock.h"

namespace ladle::client {

// Gives a name's IP addresses. It runs in the background, and may block.
using Resolver = std::function<absl::StatusOr<std::vector<std::string>>(const std::string& name)>;

absl::StatusOr<std::vector<std::string>> ResolveBySystem(const std::string& name);

// One server. `target` is for gRPC, `label` for people, and `host` for its certificate.
struct Replica {
  enum class Contact { kNone, kAnswered, kFailed };

  bool answers() const { return contact == Contact::kAnswered; }
  void NoteContact(bool answered) { contact = answered ? Contact::kAnswered : Contact::kFailed; }

  std::string target;
  std::string label;
  std::string host;
  bool loopback = false;
  // How the latest one went.
  std::atomic<Contact> contact = Contact::kNone;
  double listed_at = 0;
};

using ReplicaList = std::vector<std::shared_ptr<Replica>>;

// An address as the user wrote it. Only the destructor may block. Not thread-safe.
class Address {
 public:
  static absl::StatusOr<Address> Parse(const std::string& text, Resolver resolver);

  const std::string& text() const { return text_; }
  // Why the latest look-up failed, or empty.
  const std::string& error() const { return error_; }
  bool looking_up() const { return answer_.valid(); }
  // Whether the name's first look-up has yet to end.
  bool pending() const { return !name_.empty() && looked_up_at_ == kLongAgo; }

  ReplicaList Replicas(double now);

 private:
  Address() = default;

  void TakeAnswer(double now);
  void ForgetUnlisted();

  std::string text_;
  std::string name_;
  int port_ = 0;
  Resolver resolver_;
  ReplicaList replicas_;
  std::string error_;
  double looked_up_at_ = kLongAgo;
  double listed_at_ = 0;
  std::future<absl::StatusOr<std::vector<std::string>>> answer_;
};

}  // namespace ladle::client
