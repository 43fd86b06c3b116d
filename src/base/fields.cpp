#include "base/fields.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_record.h"

namespace tq {
namespace {

using Json = nlohmann::json;

void require_used(const Fields& fields, const FieldNames& names, std::string_view explanation) {
  for (const std::string& name : names.used) {
    const auto stands_in = [&](const auto& pair) {
      return pair.second == name && fields.contains(pair.first);
    };
    if (fields.contains(name) || std::ranges::any_of(names.in_place_of, stands_in)) continue;
    throw Error(Fault::data, "the task has no field ", quote(name), explanation);
  }
}

// Lines ------------------------------------------------------------------------------------------

// jq, psql and Miller write a backslash, a tab and a line break as escapes, and psql writes a null
// as \N. Other programs write a backslash as it is. Nothing in the line says which was done.
bool looks_escaped(std::string_view field) {
  return field == R"(\N)" ||
         std::ranges::any_of(std::array{R"(\\)", R"(\t)", R"(\n)", R"(\r)"},
                             [&](const char* escape) { return contains(field, escape); });
}

// Spreadsheets put quotes around a cell that has a quote, a tab or a line break in it, and other
// programs write such bytes as they are.
bool looks_quoted(std::string_view field) { return field.starts_with('"') && field.ends_with('"'); }

// A quoted cell that a tab or a line break has cut in two changes the number of every later field.
bool looks_cut(std::string_view field, std::size_t number) {
  return (field.starts_with('"') || (field.ends_with('"') && number == 1)) &&
         std::ranges::count(field, '"') % 2 == 1;
}

[[noreturn]] void refuse_field(std::string_view field, std::size_t number, std::string_view looks,
                               std::string_view miller_options) {
  throw Error(Fault::data, "field ", number, ", ", quote(field), ", looks ", looks,
              "; if it is, make JSON lines with mlr ", miller_options,
              " --ojsonl --infer-none cat, and use --fields json; if not, use --fields tabs");
}

void refuse_if_ambiguous(std::string_view field, std::size_t number, bool is_used) {
  if (is_used && looks_escaped(field)) {
    refuse_field(field, number, "escaped, as by jq @tsv", "--itsv --implicit-tsv-header");
  }
  if ((is_used && looks_quoted(field)) || looks_cut(field, number)) {
    refuse_field(field, number, "quoted by a spreadsheet",
                 "--icsv --ifs tab --implicit-csv-header");
  }
}

Fields parse_line(std::string_view line, FieldFormat format, const FieldNames& names) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (contains(line, "\n")) {
    throw Error(Fault::data, "the task has more than one line, so it is not one row of fields");
  }
  const auto count = static_cast<std::size_t>(std::ranges::count(line, '\t')) + 1;
  Fields fields;
  for (std::size_t number = 1; number <= count && fields.size() < names.used.size(); ++number) {
    const std::string_view field = take_until(line, '\t');
    const std::string name = cat(number);
    const bool is_used = names.used.contains(name);
    if (format == FieldFormat::tsv) refuse_if_ambiguous(field, number, is_used);
    if (is_used) fields.emplace(name, field);
  }
  require_used(fields, names, cat(", as its tabs separate ", counted(count, "field")));
  return fields;
}

// JSON -------------------------------------------------------------------------------------------

// Collects the used members of the outermost value. Numbers keep the spelling that they had, which
// a parsed value would lose, so whatever is nested is written out again here.
class MemberCollector final : public nlohmann::json_sax<Json> {
 public:
  MemberCollector(std::string_view task, const FieldNames& names, Fields& fields)
      : task_(task), names_(names), fields_(fields) {}

  bool null() override { return add("null"); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  // The parser reads every integer that is not negative as unsigned, so a zero here was "-0".
  bool number_integer(number_integer_t value) override {
    return add(value == 0 ? "-0" : cat(value));
  }
  bool number_unsigned(number_unsigned_t value) override { return add(cat(value)); }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return add(text); }
  bool string(string_t& value) override { return add(depth_ == 1 ? value : Json(value).dump()); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open("{"); }
  bool start_array(std::size_t /*size*/) override { return open("["); }
  bool end_object() override { return close('}'); }
  bool end_array() override { return close(']'); }

  bool key(string_t& name) override {
    if (depth_ > 1) return add(Json(name).dump() + ":");
    if (fields_.contains(name)) {
      throw Error(Fault::data, "the task has two members named ", quote(name));
    }
    if (names_.unusable.contains(name)) {
      throw Error(Fault::data, "the field ", quote(name),
                  " cannot be a placeholder, because its name looks like code; rename it");
    }
    name_ = name;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    if (is_line_of_array(task_)) {
      throw Error(Fault::data, "the task is one line of a JSON array; ", how_to_split_array);
    }
    throw Error(Fault::data, "the task is not valid JSON in UTF-8, at byte ", position);
  }

 private:
  bool add(std::string_view text) {
    if (depth_ == 0) throw Error(Fault::data, "the task is neither a JSON object nor an array");
    if (depth_ == 1) {
      const std::string name = name_ ? *name_ : cat(++elements_);
      current_ = names_.used.contains(name) || names_.in_place_of.contains(name) ? &fields_[name]
                                                                                 : nullptr;
    }
    if (current_ == nullptr) return true;
    if (depth_ > 1 && !contains("{[:", {&current_->back(), 1})) *current_ += ',';
    *current_ += text;
    return true;
  }

  bool open(std::string_view bracket) {
    if (depth_ > 0) add(bracket);
    ++depth_;
    return true;
  }

  bool close(char bracket) {
    if (--depth_ > 0 && current_ != nullptr) *current_ += bracket;
    return true;
  }

  std::string_view task_;
  const FieldNames& names_;
  Fields& fields_;
  std::optional<std::string> name_;  // Of the present member, unless the task is an array.
  std::string* current_ = nullptr;   // Null while the present member is not used.
  std::size_t elements_ = 0;
  std::size_t depth_ = 0;
};

// Turns the tabs and line breaks between values into spaces. On an error, the parser makes several
// copies of the white space that it last read, and spells each of those bytes with eight.
std::string with_plain_spaces(std::string_view json) {
  std::string text(json);
  bool is_in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    char& byte = text[i];
    if (byte == '\\') ++i;
    if (byte == '"') is_in_string = !is_in_string;
    if (!is_in_string && (byte == '\t' || byte == '\n' || byte == '\r')) byte = ' ';
  }
  return text;
}

Fields parse_json(std::string_view task, const FieldNames& names) {
  // The parser would take a NUL for the end of the text.
  if (task.find('\0') != std::string_view::npos) {
    throw Error(Fault::data, "the task is not valid JSON, as it contains a NUL");
  }
  Fields fields;
  MemberCollector collector(task, names, fields);
  Json::sax_parse(with_plain_spaces(task), &collector);
  // A whole array of records is one line if it is short, or if it was written compactly.
  require_used(fields, names,
               task.starts_with("[{") ? cat(", as it is an array; ", how_to_split_array) : "");
  return fields;
}

}  // namespace

Fields parse_fields(std::string_view task, FieldFormat format, const FieldNames& names) {
  if (task.starts_with(byte_order_mark)) task.remove_prefix(byte_order_mark.size());
  return format == FieldFormat::json ? parse_json(task, names) : parse_line(task, format, names);
}

std::vector<std::string> string_members(std::string_view task) {
  // A parsed document takes many times the memory of its text.
  constexpr std::size_t longest = std::size_t{1} << 20U;
  std::vector<std::string> strings;
  if (task.size() > longest || !(task.starts_with('{') || task.starts_with('['))) return strings;
  for (const Json& member : Json::parse(task, nullptr, false)) {
    if (member.is_string()) strings.push_back(member.get<std::string>());
  }
  return strings;
}

}  // namespace tq
