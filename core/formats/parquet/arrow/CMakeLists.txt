# Loaded when a Parquet file is first indexed or written, so nothing else links libparquet or Arrow.
find_package(Parquet CONFIG REQUIRED)
add_library(ladle_parquet MODULE arrow_library.cc chunk_cursor.cc parquet_writer.cc)
target_link_libraries(ladle_parquet PRIVATE
  Parquet::parquet_shared absl::statusor absl::synchronization)
add_dependencies(ladle_formats ladle_parquet)
