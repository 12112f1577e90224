// Word count as a program of its own, with the runtime embedded: `wordcount FILE...`.
#include "wordcount.hpp"

#include <sakia/workflow.hpp>

#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  sakia::init(argc, argv);

  sakia::Workflow flow{"wordcount"};
  sakia::add_mapreduce<WordCount>(flow, "words");

  std::vector<sakia::Input> files;
  for (int i = 1; i < argc; ++i) files.push_back(sakia::Input::file(argv[i]));
  sakia::Runtime runtime;
  std::cout << runtime.load(flow).call(files).get().text();
} catch (const sakia::Error& error) {
  std::cerr << "wordcount: " << error.what() << '\n';
  return 1;
}
