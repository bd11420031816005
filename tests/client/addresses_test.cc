#include "ladle/addresses.h"

#include <thread>

#include "ladle/dialer.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace ladle::client {
namespace {

using testing::ElementsAre;

std::shared_ptr<Replica> Only(const std::string& text) {
  return Must(Address::Parse(text, nullptr)).Replicas(0).at(0);
}

TEST(Address, KnowsWhichAreOnThisMachine) {
  for (const char* text : {"127.0.0.9:1", "[::1]:1", "unix:/run/ladle", "dns:///127.0.0.1:1"}) {
    EXPECT_TRUE(Only(text)->loopback) << text;
  }
  for (const char* text : {"192.0.2.1:1", "[2001:db8::1]:1", "ipv4:192.0.2.1:1", ""}) {
    EXPECT_FALSE(Only(text)->loopback) << text;
  }
  EXPECT_THAT(Address::Parse("host:65536", nullptr), FailsWith("at most 65535"));
}

class Name : public testing::Test {
 protected:
  // What is listed once a look-up has given `ips`, `seconds` after the last.
  std::vector<std::string> After(double seconds, absl::StatusOr<std::vector<std::string>> ips) {
    ips_ = std::move(ips);
    now_ += seconds;
    address_.Replicas(now_);
    while (address_.looking_up()) {
      std::this_thread::yield();
      address_.Replicas(now_);
    }
    std::vector<std::string> labels;
    for (const auto& replica : address_.Replicas(now_)) labels.push_back(replica->label);
    return labels;
  }

  Replica& listed(int i) { return *address_.Replicas(now_).at(i); }
  const Address& address() const { return address_; }

 private:
  absl::StatusOr<std::vector<std::string>> ips_;
  double now_ = 0;
  Address address_ = Must(Address::Parse("ladle.test.:7", [this](const auto&) { return ips_; }));
};

using Ips = std::vector<std::string>;

TEST_F(Name, KeepsAnUnlistedReplicaOnlyWhileItAnswersAndForAWhile) {
  EXPECT_THAT(After(0, Ips{"127.0.0.2", "127.0.0.3"}), ElementsAre("127.0.0.2:7", "127.0.0.3:7"));
  EXPECT_EQ(listed(0).host, "ladle.test");
  listed(0).NoteContact(true);
  listed(1).NoteContact(false);
  EXPECT_THAT(After(1, Ips{"127.0.0.4"}), ElementsAre("127.0.0.2:7", "127.0.0.4:7"));
  EXPECT_THAT(After(30, Ips{"127.0.0.4"}), ElementsAre("127.0.0.4:7"));
}

TEST_F(Name, KeepsItsReplicasWhileTheNameServerIsDown) {
  After(0, Ips{"127.0.0.2"});
  EXPECT_THAT(After(100, absl::UnavailableError("down")), ElementsAre("127.0.0.2:7"));
  EXPECT_EQ(address().error(), "cannot resolve ladle.test.: down");
}

TEST_F(Name, UsesOneFamilyThatWorks) {
  const Ips both = {"::1", "127.0.0.1"};
  EXPECT_THAT(After(0, both), ElementsAre("[::1]:7", "127.0.0.1:7"));
  listed(0).NoteContact(true);
  EXPECT_THAT(After(5, both), ElementsAre("[::1]:7"));
  listed(0).NoteContact(false);
  listed(1).NoteContact(true);
  EXPECT_THAT(After(5, both), ElementsAre("127.0.0.1:7"));
}

TEST(Dialer, LetsATokenLeaveTheMachineInPlaintextOnlyIfAsked) {
  const TempDir dir;
  const std::string tokens = dir.Write("tokens", "one\n");
  const std::shared_ptr<Replica> remote = Only("192.0.2.1:1");
  EXPECT_TRUE(Must(Dialer::Create({.token_file = tokens})).UsesTls(*remote));
  EXPECT_FALSE(Must(Dialer::Create({.token_file = tokens, .tls = false})).UsesTls(*remote));
}

TEST(Dialer, FollowsTheTokenFile) {
  const TempDir dir;
  const std::shared_ptr<Replica> replica = Only("unix:" + (dir.path() / "socket").string());
  Dialer dialer = Must(Dialer::Create({.token_file = dir.Write("tokens", "one\ntwo\n")}));
  EXPECT_EQ(dialer.Open(*replica).token, "one");
  dir.Write("tokens", "");
  EXPECT_EQ(dialer.Open(*replica).token, "one");
  dir.Write("tokens", "three");
  EXPECT_EQ(dialer.Open(*replica).token, "three");
}

}  // namespace
}  // namespace ladle::client
