// Whose classes the numbers in a label version stand for.
//
// A version remembers the names that its classes had, and is refused once those are renumbered.
// They are its dataset's own, if that has any. But the subfolders of a pool count as classes even
// where they are only days or cameras, and a new day must not cost the pool its labels. So a
// version of such a dataset is one of three kinds:
//
// - The config's pipelines gave the pool other classes. It remembers those, as *lent* ones.
// - Its teacher had as many classes as there were subfolders, so it is taken to have learnt them.
// - Its teacher had another number. The subfolders then matter only to a pipeline whose labeled
//   sources have some of them as classes.

#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "core/labels/version_file.h"

namespace ladle {

// Starts the hash of lent names, in a version's header and in a draft's mark.
inline constexpr std::string_view kLentMark = "lent.";

// Whether the dataset's classes, if any, are no more than the subfolders that it happens to have.
bool MayHaveFoldersOfAnyKind(const LabeledData& data);

// What a new version remembers. `of_pipelines` is empty unless the config names the classes.
v1::ClassNumbering NumberingToRemember(const LabeledData& data,
                                       const v1::ClassNumbering& of_pipelines);

// Whether a teacher of `num_classes` is taken to have learnt the dataset's own classes.
// `remembered` is from NumberingToRemember(), and `num_classes` is 0 while it is not known.
bool HasLearntOwnClasses(const LabeledData& data, const v1::ClassNumbering& remembered,
                         int num_classes);
bool HasLearntOwnClasses(const LabeledData& data, const VersionSummary& teacher);

// Fails if the teacher's classes have other numbers among `classes`, which someone other than a
// pool's subfolders has named. The store has already checked a teacher that HasLearntOwnClasses().
absl::Status CheckTeacherFits(const NumberedClasses& classes, const LabeledData& data,
                              const VersionSummary& teacher);

}  // namespace ladle
