// Tells a wrong TLS setting from a server that is down. gRPC calls both UNAVAILABLE.

#pragma once

#include <string_view>

#include "ladle/addresses.h"

namespace ladle::client {

// The remedy, if gRPC's message shows the cause; otherwise empty.
std::string_view NamedTlsMistake(std::string_view details);

// Whether the other side took the connection, and closed it without a word.
bool HungUp(std::string_view details);

// Tries a handshake, for up to two seconds.
bool SpeaksTls(const Replica& replica);

std::string_view HangUpRemedy(bool tls, bool certificate);

}  // namespace ladle::client
