// Stands in for a payment service that takes idempotency keys. Its books are the folder that
// ORDERS_BANK names: a link for each transfer, and the file `calls` with a line for each call.
#pragma once

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <thread>

namespace bank {

/// Books `entry`, unless a transfer with that key has been booked.
inline void transfer(std::string_view key, const std::string& entry) {
  namespace fs = std::filesystem;
  const char* named = std::getenv("ORDERS_BANK");  // NOLINT(concurrency-mt-unsafe): only read
  const fs::path books = named != nullptr ? named : fs::temp_directory_path() / "orders-bank";
  fs::create_directories(books);
  std::ofstream{books / "calls", std::ios::app} << std::string{key} + "\n";
  if (!fs::is_symlink(books / key)) fs::create_symlink(entry, books / key);
  std::this_thread::sleep_for(std::chrono::milliseconds{10});  // The answer is on its way.
}

}  // namespace bank
