#include "cli/table.h"

#include <unistd.h>

#include <array>
#include <cwchar>

#include "base/text.h"
#include "os/fd.h"

namespace tq::cli {
namespace {

std::size_t width_of(char32_t code) {
  if (code < 0x80) return 1;
  use_utf8_locale();
  const int width = wcwidth(static_cast<wchar_t>(code));
  return width < 0 ? 1 : static_cast<std::size_t>(width);
}

// Removes the first character and returns its width.
std::size_t take_character(std::string_view& text) {
  const Character character = first_character(text).value_or(Character{'?', 1});
  text.remove_prefix(character.bytes);
  return width_of(character.code);
}

}  // namespace

std::size_t cells_in(std::string_view text) {
  std::size_t cells = 0;
  while (!text.empty()) cells += take_character(text);
  return cells;
}

std::string cut_to(std::string_view text, std::size_t cells) {
  if (cells_in(text) <= cells) return cat(text);
  std::size_t kept = 0;
  std::string_view rest = text;
  for (std::size_t used = 1; (used += take_character(rest)) <= cells;) {
    kept = text.size() - rest.size();
  }
  return cat(text.substr(0, kept), "…");
}

std::string styled(std::string_view text, Style style) {
  static const bool coloured = isatty(STDOUT_FILENO) == 1 && os::environment("NO_COLOR").empty() &&
                               os::environment("TERM") != "dumb";
  static constexpr std::array<std::string_view, 4> codes{"", "1", "31", "36"};
  if (!coloured || style == Style::plain) return cat(text);
  return cat("\x1b[", codes[static_cast<std::size_t>(style)], "m", text, "\x1b[m");
}

std::size_t Column::width() const {
  std::size_t widest = title.size();
  for (const Cell& cell : cells) widest = std::max(widest, cells_in(cell.text));
  return widest;
}

std::vector<std::string> lay_out(const std::vector<Column>& columns) {
  std::vector<std::string> lines(columns.front().cells.size() + 1);
  for (const Column& column : columns) {
    const std::size_t width = column.width();
    const std::string gap(&column == columns.data() ? 0 : column_gap, ' ');
    for (std::size_t row = 0; row < lines.size(); ++row) {
      const Cell cell = row == 0 ? Cell{cat(column.title), Style::heading} : column.cells[row - 1];
      const std::string padding(width - cells_in(cell.text), ' ');
      lines[row] += cat(gap, column.is_text ? "" : padding, styled(cell.text, cell.style),
                        column.is_text ? padding : "");
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

std::string as_text(const std::vector<Column>& columns) {
  std::string text;
  for (const std::string& line : lay_out(columns)) text += line + "\n";
  return text;
}

}  // namespace tq::cli
