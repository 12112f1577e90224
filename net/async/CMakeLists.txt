sakia_folder(async ALONE thread_pool.cpp USES sakia_loop Threads::Threads)
target_link_libraries(sakia_async PRIVATE Boost::headers)
# GCC 12 warns of each lambda in a coroutine's frame when sources are compiled as one.
target_compile_options(sakia_async PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
