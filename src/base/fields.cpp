#include "base/fields.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace tq {
namespace {

using Json = nlohmann::json;

// Spreadsheets put quotes around a cell that has a quote, a tab or a line break in it, and other
// programs write such bytes as they are. Nothing in the line says which was done.
void refuse_if_quoted(std::string_view field, std::size_t number) {
  const bool has_odd_quotes = std::ranges::count(field, '"') % 2 == 1;
  if (field.starts_with('"') ? field.ends_with('"') || has_odd_quotes
                             : field.ends_with('"') && has_odd_quotes && number == 1) {
    throw Error(Fault::data, "field ", number, ", ", quote(field),
                ", looks quoted by a spreadsheet; convert the file with mlr --icsv --ifs tab "
                "--ojsonl --infer-none cat, and "
                "use --fields json");
  }
}

Fields parse_line(std::string_view line, FieldFormat format) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (contains(line, "\n")) {
    throw Error(Fault::data, "the task has more than one line, so it is not one row of fields");
  }
  Fields fields;
  for (const std::string_view field : split(line, '\t')) {
    if (format == FieldFormat::tsv) refuse_if_quoted(field, fields.size() + 1);
    fields.emplace(cat(fields.size() + 1), field);
  }
  return fields;
}

// Collects the members of the outermost value. Numbers keep the spelling that they had, which a
// parsed value would lose, so whatever is nested is written out again here.
class MemberCollector final : public nlohmann::json_sax<Json> {
 public:
  explicit MemberCollector(Fields& fields) : fields_(fields) {}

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
    name_ = name;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw Error(Fault::data, "the task is not valid JSON in UTF-8, at byte ", position);
  }

 private:
  bool add(std::string_view text) {
    if (depth_ == 0) throw Error(Fault::data, "the task is neither a JSON object nor an array");
    if (depth_ == 1) {
      current_ = &fields_[name_ ? *name_ : cat(fields_.size() + 1)];
    } else if (const char last = current_->back(); last != '{' && last != '[' && last != ':') {
      *current_ += ',';
    }
    *current_ += text;
    return true;
  }

  bool open(std::string_view bracket) {
    if (depth_ > 0) add(bracket);
    ++depth_;
    return true;
  }

  bool close(char bracket) {
    if (--depth_ > 0) *current_ += bracket;
    return true;
  }

  Fields& fields_;
  std::optional<std::string> name_;  // Of the present member, unless the task is an array.
  std::string* current_ = nullptr;
  std::size_t depth_ = 0;
};

}  // namespace

Fields parse_fields(std::string_view task, FieldFormat format) {
  if (task.starts_with(byte_order_mark)) task.remove_prefix(byte_order_mark.size());
  if (format != FieldFormat::json) return parse_line(task, format);
  // The parser would take a NUL for the end of the text.
  if (task.find('\0') != std::string_view::npos) {
    throw Error(Fault::data, "the task is not valid JSON, as it contains a NUL");
  }
  Fields fields;
  MemberCollector collector(fields);
  Json::sax_parse(task, &collector);
  return fields;
}

}  // namespace tq
