#pragma once

#include "core/pipeline/catalog.h"

namespace ladle {

// What the trainer accepts of the differences from its saved run.
struct Consent {
  bool changes = false;
  // Counts only together with `changes`.
  bool renumbered_classes = false;
  // Whether the run may go on with the records that it had, in a dataset that has outgrown them.
  bool earlier_records = true;
};

// The config's pipeline `spec`, going on from the run whose plan was `saved`. Fails with
// FAILED_PRECONDITION, and names the difference, if one lacks consent. May wait for storage.
Catalog::Built Resume(Catalog& catalog, const v1::Pipeline& spec, v1::Plan saved, Consent consent);

}  // namespace ladle
