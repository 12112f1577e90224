add_executable(nexmark_generate "${PROJECT_SOURCE_DIR}/apps/nexmark/generate.cpp")
