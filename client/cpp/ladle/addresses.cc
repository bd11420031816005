#include "ladle/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace ladle::client {
namespace {

constexpr double kRefreshSeconds = 5;
constexpr double kHurriedRefreshSeconds = 0.5;
// Some name servers give only a few of the addresses in each answer.
constexpr double kLingerSeconds = 30;

// Null if `ip` is not an IP address.
std::shared_ptr<Replica> ReplicaAt(const std::string& ip, int port, std::string_view host) {
  in_addr v4 = {};
  in6_addr v6 = {};
  const bool is_v4 = inet_pton(AF_INET, ip.c_str(), &v4) == 1;
  if (!is_v4 && inet_pton(AF_INET6, ip.substr(0, ip.find('%')).c_str(), &v6) != 1) return nullptr;
  auto replica = std::make_shared<Replica>();
  replica->label = is_v4 ? absl::StrCat(ip, ":", port) : absl::StrCat("[", ip, "]:", port);
  replica->target = absl::StrCat(is_v4 ? "ipv4:" : "ipv6:", replica->label);
  replica->host = host;
  replica->loopback = is_v4 ? ntohl(v4.s_addr) >> 24 == 127 : IN6_IS_ADDR_LOOPBACK(&v6);
  return replica;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ResolveBySystem(const std::string& name) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &found); error != 0) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  std::vector<std::string> ips;
  for (std::array<char, NI_MAXHOST> ip = {}; found != nullptr; found = found->ai_next) {
    if (getnameinfo(found->ai_addr, found->ai_addrlen, ip.data(), ip.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      ips.emplace_back(ip.data());
    }
  }
  return ips;
}

absl::StatusOr<Address> Address::Parse(const std::string& text, Resolver resolver) {
  Address address;
  address.text_ = text;
  address.resolver_ = std::move(resolver);

  const size_t colon = text.rfind(':');
  const std::string port = colon == std::string::npos ? "" : text.substr(colon + 1);
  std::string_view host = std::string_view(text).substr(0, colon);
  if (absl::ConsumePrefix(&host, "dns:")) absl::ConsumePrefix(&host, "///");
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool local = text.starts_with("unix:") || text.starts_with("unix-abstract:");
  if (local || host.empty() || port.empty() || !std::ranges::all_of(port, absl::ascii_isdigit) ||
      (!bracketed && host.find_first_of(":/[]") != std::string_view::npos)) {
    // Any other target is gRPC's to understand.
    Replica& replica = *address.replicas_.emplace_back(std::make_shared<Replica>());
    replica.target = replica.label = text;
    replica.loopback = local;
    return address;
  }
  if (!absl::SimpleAtoi(port, &address.port_) || address.port_ > 65535) {
    return absl::InvalidArgumentError(
        absl::StrCat("the port of '", text, "' must be at most 65535"));
  }
  if (auto replica = ReplicaAt(std::string(host), address.port_, host)) {
    address.replicas_.push_back(std::move(replica));
  } else {
    address.name_ = host;
  }
  return address;
}

ReplicaList Address::Replicas(double now) {
  if (name_.empty()) return replicas_;
  if (looking_up() && answer_.wait_for(Seconds(0)) == std::future_status::ready) TakeAnswer(now);
  ForgetUnlisted();
  ReplicaList listed = replicas_;
  // A name's IPv4 and IPv6 addresses are the same servers, so one family that works is enough.
  for (const std::string_view family : {"ipv4", "ipv6"}) {
    const auto in_family = [&](const auto& replica) { return replica->target.starts_with(family); };
    if (std::ranges::any_of(listed, [&](const auto& r) { return in_family(r) && r->answers(); })) {
      std::erase_if(listed, std::not_fn(in_family));
    }
  }
  const bool troubled = listed.empty() || std::ranges::any_of(listed, [](const auto& replica) {
                          return replica->contact == Replica::Contact::kFailed;
                        });
  if (!looking_up() &&
      now - looked_up_at_ >= (troubled ? kHurriedRefreshSeconds : kRefreshSeconds)) {
    answer_ = std::async(std::launch::async, resolver_, name_);
  }
  return listed;
}

void Address::TakeAnswer(double now) {
  const absl::StatusOr<std::vector<std::string>> ips = answer_.get();
  looked_up_at_ = now;
  if (!ips.ok()) {
    // The name server may be what is down, so the replicas that we know stay.
    error_ = absl::StrCat("cannot resolve ", name_, ": ", ips.status().message());
    return;
  }
  error_.clear();
  listed_at_ = now;
  for (const std::string& ip : *ips) {
    const std::shared_ptr<Replica> found = ReplicaAt(ip, port_, absl::StripSuffix(name_, "."));
    if (found == nullptr) continue;
    const auto known = std::ranges::find(replicas_, found->target, &Replica::target);
    (known != replicas_.end() ? *known : replicas_.emplace_back(found))->listed_at = now;
  }
}

void Address::ForgetUnlisted() {
  std::erase_if(replicas_, [&](const auto& replica) {
    return listed_at_ - replica->listed_at > (replica->answers() ? kLingerSeconds : 0);
  });
}

}  // namespace ladle::client
