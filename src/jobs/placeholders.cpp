#include "jobs/placeholders.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"

namespace tq::jobs {
namespace {

using Cut = Placeholder::Cut;

constexpr auto npos = std::string_view::npos;

// How each Cut is written. Of two that end alike, the longer comes later.
constexpr std::array<std::string_view, 5> cuts{"", ".", "/", "//", "/."};

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view without_extension(std::string_view path) {
  const std::string_view name = base_name(path);
  const std::size_t dot = name.rfind('.');
  // The dots that start a hidden file's name are not an extension.
  if (dot == npos || name.find_first_not_of('.') > dot) return path;
  return path.substr(0, path.size() - name.size() + dot);
}

// A final slash is ignored, so that the base name of "in/photos/" is "photos" and not empty.
std::string_view without_final_slashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

std::string_view folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == npos ? "." : without_final_slashes(path.substr(0, slash + 1));
}

std::string_view inside_braces(const Piece& piece) {
  return std::string_view(piece.text).substr(1, piece.text.size() - 2);
}

}  // namespace

Word Placeholders::parse(std::string_view word) {
  Word pieces;
  const auto add_text = [&](std::string_view text) {
    if (!text.empty()) pieces.push_back({cat(text)});
  };
  for (std::size_t close = 0; (close = word.find('}', close)) != npos;) {
    const std::size_t open = word.rfind('{', close);
    const std::string_view name = open == npos ? "}" : word.substr(open + 1, close - open - 1);
    Piece piece{cat("{", name, "}"), std::nullopt, name == "%"};
    if (!piece.is_slot) piece.placeholder = placeholder_for(name);
    const bool has_field = piece.placeholder && !piece.placeholder->field.empty();
    if (open != npos && !piece.placeholder && !piece.is_slot) names_.unusable.emplace(name);
    // In ${HOME}, the braces are the shell's.
    if ((!piece.placeholder && !piece.is_slot) ||
        (has_field && open > 0 && word[open - 1] == '$')) {
      ++close;
      continue;
    }
    if (has_field) names_.used.insert(piece.placeholder->field);
    if (has_field && name != piece.placeholder->field && format_ == FieldFormat::json) {
      names_.in_place_of.emplace(name, piece.placeholder->field);
    }
    add_text(word.substr(0, open));
    pieces.push_back(std::move(piece));
    word.remove_prefix(std::exchange(close, 0) + 1);
  }
  add_text(word);
  return pieces;
}

std::optional<Placeholder> Placeholders::placeholder_for(std::string_view name) const {
  const auto cut = std::find_if(cuts.rbegin(), cuts.rend(),
                                [&](std::string_view each) { return name.ends_with(each); });
  const std::string_view field = name.substr(0, name.size() - cut->size());
  const bool is_number = field.find_first_not_of("0123456789") == npos;
  // A spreadsheet's column may be named "First name". These bytes belong to JSON or to a script.
  const bool is_name = name.find_first_of("\"'`$;:|<>=,}\\\t\n") == npos &&
                       !name.starts_with(' ') && !name.ends_with(' ');
  if (field.empty() || (is_number && format_ != FieldFormat::none) ||
      (is_name && format_ == FieldFormat::json)) {
    return Placeholder{static_cast<Cut>(cuts.rend() - cut - 1), cat(field)};
  }
  return std::nullopt;
}

Placeholders::Values Placeholders::values_for(std::string_view task, std::size_t slot) const {
  return {task, format_ == FieldFormat::none ? Fields() : parse_fields(task, format_, names_),
          cat(slot)};
}

std::string_view Placeholders::Values::of(const Piece& piece) const {
  if (!piece.placeholder) return piece.is_slot ? slot : piece.text;
  // A column may be named "No.", which is then no cut.
  const std::string& field = piece.placeholder->field;
  const auto whole = field.empty() ? fields.end() : fields.find(inside_braces(piece));
  if (whole != fields.end()) return whole->second;
  const auto found = fields.find(field);
  if (!field.empty() && found == fields.end()) {
    throw Error(Fault::data, "the task has no field ", quote(field));
  }
  const std::string_view path = field.empty() ? task : found->second;
  switch (piece.placeholder->cut) {
    case Cut::no_extension: return without_extension(path);
    case Cut::base_name: return base_name(without_final_slashes(path));
    case Cut::folder: return folder_of(without_final_slashes(path));
    case Cut::base_name_no_extension:
      return without_extension(base_name(without_final_slashes(path)));
    case Cut::whole: break;
  }
  return path;
}

}  // namespace tq::jobs
