shoal_room(server USES net ops LIBRARIES absl::flat_hash_map)
# These run for every id of every step. They need the vectoriser, and Abseil without its assertions.
set_source_files_properties(row_sums.cc row_table.cc PROPERTIES COMPILE_OPTIONS "-O3;-DNDEBUG")
