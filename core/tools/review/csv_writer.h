#pragma once

#include <memory>

#include "core/formats/parquet/table_writer.h"

namespace ladle {

// Writes CSV for a spreadsheet: UTF-8 with a byte order mark, and CRLF. Text that a spreadsheet
// would run as a formula, or turn into a number or a date, gets one apostrophe before it, as does
// text that starts with one. So dropping a leading apostrophe always gives the text back. A list
// becomes the columns NAME_0, NAME_1 and so on, and NaN an empty cell.
std::unique_ptr<TableWriter> MakeCsvWriter(TableWriter::Sink sink);

}  // namespace ladle
