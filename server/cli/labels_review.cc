// `ladle labels show`, `diff` and `export`.

#include <iostream>

#include "absl/strings/numbers.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/labels/version_store.h"
#include "core/pipeline/version_classes.h"
#include "core/scheduling/worker_pool.h"
#include "core/storage/file_system.h"
#include "core/tools/review/box_review.h"
#include "core/tools/review/coco_export.h"
#include "core/tools/review/export.h"
#include "core/tools/review/label_page.h"
#include "core/tools/review/mask_export.h"
#include "core/tools/review/mask_review.h"
#include "core/tools/review/pictures.h"
#include "core/tools/review/report.h"
#include "server/cli/labels.h"

namespace ladle {
namespace {

// Excel and LibreOffice drop the rest.
constexpr int64_t kSpreadsheetRows = (1 << 20) - 1;

struct ReviewOptions {
  // One, or the older and then the newer.
  std::vector<std::string> versions;
  std::string names_from;
  size_t top = 30;
  std::string html;
  int64_t images = PageOptions().max_images;
  std::vector<std::string> classes;

  ExportFile file;
  bool omit_keys = false;
  bool probabilities = false;
  bool unscored = false;
  float min_confidence = 0;
  float max_confidence = 1;
};

// Those of another dataset of the config, of a folder's subfolders, or of a file's lines.
absl::StatusOr<ClassNames> NamesFrom(const std::string& place, Catalog& catalog) {
  if (!catalog.config().datasets().contains(place)) return ReadClassNames(place);
  v1::Pipeline reader;
  reader.add_sources()->set_dataset(place);
  catalog.OpenDatasetsOf(reader);
  LADLE_ASSIGN_OR_RETURN(const auto dataset, catalog.FindDataset(place));
  return NamesByNumber(NumberInOrder(dataset->schema.class_names, dataset->spec.label_offset()));
}

absl::StatusOr<ClassNames> FindNames(const ReviewOptions& options, const OpenedStore& opened,
                                     const LabelVersion& version) {
  Catalog& catalog = *opened.catalog;
  const LabeledData& data = opened.store->data();
  if (!options.names_from.empty()) {
    LADLE_ASSIGN_OR_RETURN(ClassNames names, At("--names", NamesFrom(options.names_from, catalog)));
    LADLE_RETURN_IF_ERROR(At("--names does not fit " + Quoted(options.versions.back()),
                             CheckNamesFit(names, version, data)));
    for (std::string& name : names) name = AsUtf8(name);
    return names;
  }
  OpenMixedDatasets(opened);
  return ClassNamesOf(version, data, catalog, opened.dataset);
}

absl::StatusOr<Review::Version> OpenVersion(const std::string& name, VersionStore& store) {
  LADLE_RETURN_IF_ERROR(CheckVersionName(name));
  LADLE_ASSIGN_OR_RETURN(const auto labels, store.Open(name));
  return Review::Version{name, labels, Tally::Of(labels->top_labels(), labels->num_classes())};
}

bool HasEmbeddings(const Review::Version& version) {
  return version.labels->format().embedding_size > 0;
}

bool HasBoxes(const Review::Version& version) {
  return version.labels->format().kind == v1::LABEL_KIND_BOXES;
}

bool HasMasks(const Review::Version& version) {
  return version.labels->format().kind == v1::LABEL_KIND_MASKS;
}

absl::Status CheckHasClasses(const Review::Version& version) {
  if (!HasEmbeddings(version)) return absl::OkStatus();
  return Invalid("label version ", Quoted(version.name), " holds embeddings, so it has no classes ",
                 "to show or compare; `ladle labels export` writes them out");
}

// Otherwise a class that only got another number would show as a flow.
absl::Status CheckComparable(const Review& review, const Review::Version& older) {
  LADLE_RETURN_IF_ERROR(CheckHasClasses(older));
  LADLE_RETURN_IF_ERROR(CheckHasClasses(review.version));
  const v1::LabelKind kind = review.version.labels->format().kind;
  if (const v1::LabelKind old_kind = older.labels->format().kind; old_kind != kind) {
    return Invalid(Quoted(older.name), " holds ", NameOf(old_kind), " and ",
                   Quoted(review.version.name), " holds ", NameOf(kind),
                   ", so they cannot be compared");
  }
  const v1::ClassNumbering before = older.labels->summary().numbering();
  const v1::ClassNumbering after = review.version.labels->summary().numbering();
  if (before.num_classes() != after.num_classes() || before.names_hash() == after.names_hash()) {
    return absl::OkStatus();
  }
  return Invalid("the classes of ", Quoted(older.name), " and ", Quoted(review.version.name),
                 " had other names or another order, so their numbers cannot be compared");
}

absl::StatusOr<Review> OpenReview(const ReviewOptions& options, const OpenedStore& opened) {
  Review review = {opened.dataset, {}};
  LADLE_ASSIGN_OR_RETURN(review.version, OpenVersion(options.versions.back(), *opened.store));
  const LabelVersion& labels = *review.version.labels;
  if (!HasEmbeddings(review.version)) {
    LADLE_ASSIGN_OR_RETURN(review.class_names, FindNames(options, opened, labels));
  }
  if (options.versions.size() == 1) return review;
  LADLE_ASSIGN_OR_RETURN(Review::Version older, OpenVersion(options.versions[0], *opened.store));
  LADLE_RETURN_IF_ERROR(CheckComparable(review, older));
  review.changes = Changes::Between(older.labels->top_labels(), labels.top_labels());
  review.older = std::move(older);
  return review;
}

// The classes of --class, each once. A name goes before a number.
absl::StatusOr<std::vector<int>> ChosenClasses(const ReviewOptions& options, const Review& review) {
  const ClassNames& names = review.class_names;
  const int count = review.version.labels->num_classes();
  std::set<int> chosen;
  for (const std::string& wanted : options.classes) {
    int label = static_cast<int>(std::ranges::find(names, wanted) - names.begin());
    if (label == std::ssize(names) && !absl::SimpleAtoi(wanted, &label)) {
      return Invalid("--class: ", names.empty() ? "the classes have no names; give a number"
                                                : UnknownName("class", wanted, names));
    }
    if (label < 0 || label >= count) {
      return Invalid("--class: ", label, " is outside 0 to ", count - 1);
    }
    chosen.insert(label);
  }
  return std::vector(chosen.begin(), chosen.end());
}

absl::Status WritePage(const ReviewOptions& options, const OpenedStore& opened,
                       const Review& review) {
  if (options.html.empty()) return absl::OkStatus();
  LADLE_RETURN_IF_ERROR(CheckHasClasses(review.version));
  LADLE_ASSIGN_OR_RETURN(std::vector<int> classes, ChosenClasses(options, review));
  const Page page = PageOf(review, {options.images, std::move(classes)});
  LADLE_ASSIGN_OR_RETURN(const OpenedDataset dataset, opened.catalog->FindOpened(opened.dataset));
  LADLE_ASSIGN_OR_RETURN(const auto keys, opened.store->keys());
  Overlay overlay;
  if (HasBoxes(review.version)) overlay = BoxOverlay(review, page, dataset.images->dataset());
  if (HasMasks(review.version))
    overlay = MaskOverlay(*review.version.labels, dataset.images->dataset());
  LADLE_ASSIGN_OR_RETURN(
      const Pictures pictures,
      DrawPictures(page.Records(), *dataset.images, *keys, WorkerPool::DefaultThreads(), overlay));
  const std::string html = ToHtml(page, pictures);
  LADLE_RETURN_IF_ERROR(
      At(options.html, FileSystem::Of(options.html).Replace(options.html, {html})));
  const auto damaged =
      std::ranges::count_if(pictures, [](const auto& entry) { return entry.second.jpeg.empty(); });
  std::cout << '\n' << options.html << ": " << pictures.size() << " images";
  std::cout << (damaged > 0 ? absl::StrCat(", of which ", damaged, " damaged\n") : "\n");
  return absl::OkStatus();
}

absl::Status WriteCoco(const ReviewOptions& options, const Dataset& dataset, const Review& review,
                       const LabelRows::Query& query) {
  if (!HasBoxes(review.version)) {
    return Invalid(options.file.path, ": the name must end in .csv or .parquet, as only a version ",
                   "of boxes makes a COCO file");
  }
  if (options.omit_keys || options.unscored) {
    return Invalid("a COCO file lists the scored images by their keys, so it cannot go with ",
                   "--no-keys or --unscored");
  }
  LADLE_ASSIGN_OR_RETURN(const int64_t count, ExportCoco(*review.version.labels, dataset, query,
                                                         review.class_names, options.file));
  std::cout << options.file.path << ": " << count << " boxes\n";
  return absl::OkStatus();
}

// Writes the rows of the records, and of the boxes, that are wanted.
absl::Status WriteRows(const ReviewOptions& options, const OpenedStore& opened,
                       const Review& review, std::function<bool(int64_t record)> wants,
                       std::function<bool(TopLabel)> wants_box = nullptr) {
  LabelRows::Query query = {.probabilities = options.probabilities,
                            .wants = std::move(wants),
                            .wants_box = std::move(wants_box)};
  LADLE_RETURN_IF_ERROR(query.Check(review.version.labels->format()));
  if (!options.omit_keys) {
    LADLE_ASSIGN_OR_RETURN(query.keys, opened.store->keys());
  }
  if (options.file.is_coco()) {
    return WriteCoco(options, *opened.store->data().dataset, review, query);
  }
  LabelRows rows(review.version.labels, std::move(query));
  const TopLabels* const older =
      review.older && !HasBoxes(review.version) ? &review.older->labels->top_labels() : nullptr;
  LADLE_ASSIGN_OR_RETURN(const int64_t count,
                         ExportLabels(rows, review.class_names, older, options.file));
  std::cout << options.file.path << ": " << count << " rows\n";
  if (options.file.is_csv() && count > kSpreadsheetRows) {
    std::cerr << "ladle: a spreadsheet will open only the first " << kSpreadsheetRows << " rows\n";
  }
  return absl::OkStatus();
}

// Masks go into a folder. A table has only each one's commonest class and mean confidence.
bool WritesMasks(const ReviewOptions& options, const Review& review) {
  return HasMasks(review.version) && !options.file.is_table() && !options.file.is_coco();
}

absl::Status WriteMasks(const ReviewOptions& options, const OpenedStore& opened,
                        const Review& review, absl::FunctionRef<bool(int64_t record)> wants) {
  if (options.max_confidence < 1 || options.probabilities || options.unscored) {
    return Invalid("--max-confidence, --probabilities and --unscored do not go with PNGs of masks");
  }
  const MaskExport target = {options.file.path, options.file.overwrite, options.min_confidence,
                             WorkerPool::DefaultThreads()};
  LADLE_ASSIGN_OR_RETURN(
      const ExportedMasks written,
      ExportMasks(*review.version.labels, *opened.store->data().dataset, target, wants));
  std::cout << options.file.path << ": " << written.count << " masks, with "
            << ExportedIgnoreLabel(*review.version.labels) << " for no class\n"
            << written.settings;
  return absl::OkStatus();
}

// Makes the review of variable rows count what is in them, and tells which records have changed.
// Empty for other versions.
absl::StatusOr<std::vector<bool>> CountParts(const ReviewOptions& options,
                                             const OpenedStore& opened, Review& review) {
  const bool for_page = !options.html.empty();
  if (HasBoxes(review.version)) return CountBoxes(review, *opened.store->data().dataset, for_page);
  if (!HasMasks(review.version)) return std::vector<bool>();
  return CountPixels(review, *opened.store->data().dataset, for_page, WorkerPool::DefaultThreads());
}

size_t MaxRows(const ReviewOptions& options) { return options.top == 0 ? SIZE_MAX : options.top; }

absl::Status Show(const ReviewOptions& options, const OpenedStore& opened) {
  LADLE_ASSIGN_OR_RETURN(Review review, OpenReview(options, opened));
  LADLE_RETURN_IF_ERROR(CountParts(options, opened, review).status());
  PrintVersion(opened.store->Describe(review.version.name));
  if (!HasEmbeddings(review.version)) {
    std::cout << DescribeLabels(review, MaxRows(options));
    if (review.class_names.empty()) std::cout << "--names DATASET or FILE names the classes\n";
  }
  if (review.older) std::cout << DescribeChanges(review, MaxRows(options));
  return WritePage(options, opened, review);
}

absl::Status Diff(const ReviewOptions& options, const OpenedStore& opened) {
  LADLE_ASSIGN_OR_RETURN(Review review, OpenReview(options, opened));
  if (!options.file.path.empty() && !WritesMasks(options, review)) {
    LADLE_RETURN_IF_ERROR(options.file.Check());
  }
  LADLE_ASSIGN_OR_RETURN(const std::vector<bool> changed, CountParts(options, opened, review));
  for (const std::string& name : options.versions) PrintVersion(opened.store->Describe(name));
  std::cout << DescribeChanges(review, MaxRows(options));
  LADLE_RETURN_IF_ERROR(WritePage(options, opened, review));
  if (options.file.path.empty() || !review.older) return absl::OkStatus();
  const TopLabels& older = review.older->labels->top_labels();
  const TopLabels& newer = review.version.labels->top_labels();
  std::cout << '\n';
  const auto has_changed = [&](int64_t record) {
    return changed.empty() ? older[record].label != newer[record].label : changed[record];
  };
  if (WritesMasks(options, review)) return WriteMasks(options, opened, review, has_changed);
  return WriteRows(options, opened, review, has_changed);
}

absl::Status Export(const ReviewOptions& options, const OpenedStore& opened) {
  if (options.min_confidence > options.max_confidence) {
    return Invalid("--min-confidence is above --max-confidence");
  }
  LADLE_ASSIGN_OR_RETURN(const Review review, OpenReview(options, opened));
  if (WritesMasks(options, review)) {
    if (!options.classes.empty()) return Invalid("--class does not go with PNGs of masks");
    return WriteMasks(options, opened, review, [](int64_t) { return true; });
  }
  LADLE_RETURN_IF_ERROR(options.file.Check());
  LADLE_ASSIGN_OR_RETURN(const std::vector<int> classes, ChosenClasses(options, review));
  const TopLabels& labels = review.version.labels->top_labels();
  const auto passes = [&](TopLabel top) {
    const auto [label, confidence] = top;
    return confidence >= options.min_confidence &&
           std::min(confidence, 1.F) <= options.max_confidence &&
           (classes.empty() || std::ranges::binary_search(classes, label));
  };
  const auto wants = [&](int64_t record) {
    if (labels[record].label < 0) return options.unscored;
    return HasBoxes(review.version) || passes(labels[record]);
  };
  return WriteRows(options, opened, review, wants, passes);
}

void AddReportFlags(CLI::App& command, ReviewOptions& options) {
  command.add_option("--top", options.top, "Most classes or flows to list; 0 lists all")
      ->check(CLI::NonNegativeNumber);
  CLI::Option* const html =
      command.add_option("--html", options.html, "Also write a page with images")
          ->type_name("PATH");
  command.add_option("--images", options.images, "Most images of classes on that page")
      ->check(CLI::Range(16, 100'000))
      ->needs(html);
  command
      .add_option("--class", options.classes, "Give the page's images to this class; repeatable")
      ->allow_extra_args(false)
      ->needs(html);
}

void AddFileFlags(CLI::App& command, ReviewOptions& options) {
  command.add_flag("--overwrite", options.file.overwrite, "Replace the file if it exists");
  command.add_flag("--no-keys", options.omit_keys, "Leave the keys out, which is faster");
}

}  // namespace

void AddLabelReviews(const AddLabelsCommand& add) {
  const auto options = std::make_shared<ReviewOptions>();
  const auto add_review = [&](const std::string& name, const std::string& help,
                              auto run) -> CLI::App& {
    CLI::App& command = add(
        name, help, [options, run](const OpenedStore& opened) { return run(*options, opened); });
    command.add_option("--names", options->names_from,
                       "A dataset, folder or file that names the classes");
    return command;
  };

  CLI::App& show = add_review("show", "Count a version's labels by class and confidence", Show);
  show.add_option("versions", options->versions, "One, or an older one and then a newer")
      ->required()
      ->expected(1, 2);
  AddReportFlags(show, *options);
  show.footer("Example:\n  ladle labels show config.yaml pool round-1 --html review.html");

  CLI::App& diff = add_review("diff", "Tell what changed between two versions", Diff);
  diff.add_option("versions", options->versions, "The older and the newer")
      ->required()
      ->expected(2);
  AddReportFlags(diff, *options);
  diff.add_option("--export", options->file.path,
                  "A .csv or .parquet file for the changed records, or a folder for their masks")
      ->type_name("PATH");
  AddFileFlags(diff, *options);
  diff.footer(
      "Example:\n  ladle labels diff config.yaml pool round-1 round-2 --export changed.csv");

  CLI::App& write =
      add_review("export", "Write a version's labels as CSV, Parquet, COCO or PNGs", Export);
  write
      .add_option_function<std::string>(
          "version", [options](const std::string& name) { options->versions = {name}; }, "Its name")
      ->required();
  write
      .add_option("file", options->file.path,
                  "Ends in .csv or .parquet, or for boxes in .json; for masks, it may be a folder")
      ->required();
  write.add_option("--min-confidence", options->min_confidence, "Only labels with at least this")
      ->check(CLI::Range(0.0, 1.0));
  write.add_option("--max-confidence", options->max_confidence, "Only labels with at most this")
      ->check(CLI::Range(0.0, 1.0));
  write.add_option("--class", options->classes, "Only this class, by name or number; repeatable")
      ->allow_extra_args(false);
  write.add_flag("--probabilities", options->probabilities, "Add all that the version keeps");
  write.add_flag("--unscored", options->unscored, "Add the records without a label");
  AddFileFlags(write, *options);
  write.footer(
      "Example:\n  ladle labels export config.yaml pool round-1 doubtful.csv --max-confidence 0.5");
}

}  // namespace ladle
