#include "wordcount.hpp"

SAKIA_MAPREDUCE(words, WordCount);
