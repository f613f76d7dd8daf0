#include "cause/places.h"

#include <gmock/gmock.h>

namespace cuprit::cause {
namespace {

const record::Location kLoss{"/env/lib/python3.12/site-packages/torch/nn/functional.py", "cross_entropy", 3};
const record::Location kLibrary{"/env/lib/python3.12/site-packages/transformers/bert.py", "forward", 4};
const record::Location kRunner{"/usr/lib/python3.12/runpy.py", "_run_code", 5};

TEST(Places, IsTheInnermostLineOfTheUsersCode) {
  const Place place = place_of(
      {kLoss, kLibrary, {"/job/./models/net.py", "forward", 7}, {"/job/train.py", "main", 9}}, "/job");
  EXPECT_EQ(place.where, (record::Location{"models/net.py", "forward", 7}));
  EXPECT_EQ(place.inside, (record::Location{"transformers/bert.py", "forward", 4}));
  EXPECT_EQ(place.torch_function, "cross_entropy");
}

TEST(Places, KeepsTheFullPathOutsideTheJobsFolder) {
  EXPECT_EQ(place_of({{"/jobs/train.py", "main", 9}}, "/job").where->file, "/jobs/train.py");
}

TEST(Places, AnInstalledProgramIsItsOwnUser) {
  EXPECT_EQ(place_of({kLoss, kLibrary, {"/env/bin/trainer", "<module>", 8}, kRunner}, "/job").where,
            kLibrary);
}

TEST(Places, PyTorchAndPythonAreNeverBlamed) {
  EXPECT_EQ(place_of({kLoss, {"<frozen runpy>", "run", 1}, kRunner}, "/job").where, std::nullopt);
}

}  // namespace
}  // namespace cuprit::cause
