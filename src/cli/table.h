// Aligned columns for a terminal, measured in cells, so that wide characters line up.
#pragma once

#include <string>
#include <vector>

namespace tq::cli {

// Both take printable text.
std::size_t cells_in(std::string_view text);
std::string cut_to(std::string_view text, std::size_t cells);

// Colours, if stdout is a terminal and NO_COLOR is not set.
enum class Style { plain, heading, alarm, trend };
std::string styled(std::string_view text, Style style);

struct Cell {
  std::string text;
  Style style = Style::plain;
};

struct Column {
  std::string_view title;
  bool is_text = false;  // Numbers align right.
  std::vector<Cell> cells{};

  [[nodiscard]] std::size_t width() const;
};

inline constexpr std::size_t column_gap = 2;

// The heading, then each row.
std::vector<std::string> lay_out(const std::vector<Column>& columns);

// Those lines, each with a newline.
std::string as_text(const std::vector<Column>& columns);

}  // namespace tq::cli
