#pragma once

#include <memory>
#include <vector>

#include "core/labels/record_identities.h"

namespace ladle {

// The identities of a dataset whose reader is a ReaderView. `whole` has those of the reader under
// it, and `shards` are the ones that the view's records once lay in.
std::shared_ptr<const RecordIdentities> IdentitiesOfView(
    std::shared_ptr<const Dataset> dataset, std::shared_ptr<const RecordIdentities> whole,
    std::vector<ShardMark> shards);

}  // namespace ladle
