#include "data/image_list.h"
#include "data/image_source.h"
#include "data/recordio.h"
#include "support/expect.h"
#include "support/pictures.h"

namespace shoal::test {
namespace {

using testing::ElementsAre;

TEST(ImageLists, FilesAsPeopleSaveThemGiveTheSameRows) {
  for (const char* text :
       {"4\t1\t0.5\tmy cats/a, b.jpg\n9\t2.000000\t-3\tc.png",
        "\uFEFF4.0\t1\t0.5\tmy cats/a, b.jpg\r\n\r\n\t\t\r\n9\t2\t-3\tc.png\t\r\n",
        "Pets of 2020\nindex;a;b;path\n4;1;0.5;my cats\\a, b.jpg\r# More\r9;2;-3;c.png;\r",
        "\"4\",\"1\",\"0.5\",\"my cats/a, b.jpg\"\n9 , 2 , -3 , c.png\n,,,\n",
        " 4  1  0.5  my cats/a, b.jpg\n 9 2 -3 c.png \n"}) {
    const ImageList list = ImageList::Parse(text, "a.lst");
    std::string clean;
    for (int64_t row = 0; row < list.size(); ++row) {
      clean += FormatListLine(list.id(row), list.labels(row), list.path(row));
    }
    EXPECT_EQ(clean, "4\t1\t0.5\tmy cats/a, b.jpg\n9\t2\t-3\tc.png\n");
  }
  EXPECT_THAT(ParseRecordIndex("\xEF\xBB\xBFkey,offset\r\nb,32.0\r\n\r\na 0\r\n", "a.idx"),
              ElementsAre(0, 32));
}

TEST(ImageLists, ABadLineIsNamed) {
  const auto parsing = [](const std::string& text) {
    return [=] { ImageList::Parse(text, "a.lst"); };
  };
  const std::string first = "0\t1\ta.jpg\n";
  EXPECT_THAT(parsing(first + "1\tb.jpg"), FailsWith("a.lst\", line 2", "an index, a label"));
  EXPECT_THAT(parsing(first + "1\tcat\tb.jpg"), FailsWith("line 2", "label is \"cat\""));
  EXPECT_THAT(parsing(first + "1\t1\t0,5\tb.jpg"), FailsWith("line 2", "label is \"0,5\""));
  EXPECT_THAT(parsing(first + "1\tnan\tb.jpg"), FailsWith("line 2", "label is \"nan\""));
  EXPECT_THAT(parsing(first + "1\t1\t2\tb.jpg"), FailsWith("line 2", "2 labels, but line 1 has 1"));
  EXPECT_THAT(parsing(first + "1\t1\t\033[2J.jpg"), FailsWith("line 2", "\\x1b[2J"));
  EXPECT_THAT(parsing("x\t1\tb.jpg\n" + first), FailsWith("line 1", "index is \"x\""));
  EXPECT_THAT(parsing("\xFF\xFE" + first), FailsWith("UTF-16"));
  EXPECT_THAT(parsing("\n"), FailsWith("has no line"));
}

TEST(ImageLists, SubfoldersAreClassesInSortedOrder) {
  const ScratchFolder folder;
  for (const char* name : {"b/2.JPG", "b/deep/1.png", "b/._2.JPG", "b/notes.txt", "a/3.jpeg",
                           "c/.keep", ".cache/4.jpg", "__MACOSX/5.jpg"}) {
    WriteNested(folder, name, "");
  }
  const auto rows = [&](const std::vector<std::string>& classes) {
    const ImageList list = ImageList::OfFolder(folder.path(), classes);
    std::string text = StrCat(list.classes().size(), " classes:");
    for (int64_t row = 0; row < list.size(); ++row)
      text += StrCat(" ", list.path(row), "=", list.labels(row)[0]);
    return text;
  };
  EXPECT_EQ(rows({}), "3 classes: a/3.jpeg=0 b/2.JPG=1 b/deep/1.png=1");
  EXPECT_EQ(rows({"0", "a", "ab", "b", "c"}), "5 classes: a/3.jpeg=1 b/2.JPG=3 b/deep/1.png=3");
  EXPECT_THAT([&] { rows({"a", "B", "c"}); }, FailsWith("not a class", "did you mean 'B'"));
  EXPECT_THAT([&] { OpenImageSource(folder / "a"); }, FailsWith("a subfolder for each class"));
  EXPECT_THAT([&] { OpenImageSource(folder / "none/"); }, FailsWith("none/", "No such file"));
}

}  // namespace
}  // namespace shoal::test
