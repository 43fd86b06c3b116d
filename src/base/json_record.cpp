#include "base/json_record.h"

#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/base64.h"
#include "base/error.h"

namespace tq {
namespace {

// These two pair each byte that has a two-character escape with the letter of that escape.
constexpr std::string_view escaped_bytes = "\"\\\n\r\t\b\f";
constexpr std::string_view escape_letters = "\"\\nrtbf";

constexpr auto is_plain = [] {
  std::array<bool, 256> plain{};
  for (std::size_t byte = 0x20; byte < 0x7F; ++byte) plain[byte] = byte != '"' && byte != '\\';
  return plain;
}();

// How many leading bytes are valid UTF-8 that JSON writes as it is.
std::size_t verbatim_length(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size()) {
    const auto byte = static_cast<unsigned char>(text[length]);
    if (is_plain[byte]) {
      ++length;
      continue;
    }
    const auto character = byte < 0x7F ? std::nullopt : first_character(text.substr(length));
    if (!character || steers_terminal(character->code)) break;
    length += character->bytes;
  }
  return length;
}

// Returns false, with `out` half written, if the text is not UTF-8.
bool append_escaped(std::string& out, std::string_view text) {
  while (true) {
    const std::size_t length = verbatim_length(text);
    out += text.substr(0, length);
    if (length == text.size()) return true;
    const auto character = first_character(text.substr(length));
    if (!character) return false;
    out += '\\';
    if (const auto at = escaped_bytes.find(text[length]); at != std::string_view::npos) {
      out += escape_letters[at];
    } else {
      out += 'u';
      for (const unsigned shift : {12U, 8U, 4U, 0U}) {
        out += hex_digits[(character->code >> shift) & 0xFU];
      }
    }
    text.remove_prefix(length + character->bytes);
  }
}

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// A short cut for records spelled as tq writes them, which the general parser reads several times
// slower. It never rejects a record: whatever it does not know is left to that parser.
std::optional<std::string_view> parse_own_spelling(std::string_view text, std::string& scratch) {
  if (!skip(text, "{")) return std::nullopt;
  if (skip(text, R"("queue":")")) {
    text.remove_prefix(verbatim_length(text));
    if (!skip(text, R"(",)")) return std::nullopt;
  }
  if (!skip(text, R"("task":")")) return std::nullopt;
  for (scratch.clear();; text.remove_prefix(2)) {
    const std::string_view run = text.substr(0, verbatim_length(text));
    text.remove_prefix(run.size());
    if (text == R"("})") return scratch.empty() ? run : std::string_view(scratch += run);
    if (text.size() < 2 || text[0] != '\\') return std::nullopt;
    const auto at = escape_letters.find(text[1]);
    if (at == std::string_view::npos) return std::nullopt;
    scratch += run;
    scratch += escaped_bytes[at];
  }
}

// Keeps the task and nothing else, so memory does not depend on what else a record holds.
class TaskFinder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit TaskFinder(std::string& task) : task_(task) {}

  [[nodiscard]] bool found() const { return found_; }

  bool null() override { return other(); }
  bool boolean(bool /*value*/) override { return other(); }
  bool number_integer(number_integer_t /*value*/) override { return other(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return other(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return other(); }
  bool binary(binary_t& /*value*/) override { return other(); }
  bool start_array(std::size_t /*size*/) override { return other() && ++depth_ > 0; }
  bool start_object(std::size_t size) override {
    return depth_ == 0 ? ++depth_ > 0 : start_array(size);
  }
  bool end_array() override { return depth_-- > 0; }
  bool end_object() override { return end_array(); }

  bool key(string_t& name) override {
    field_ = Field::other;
    if (depth_ == 1 && name == "task") field_ = Field::text;
    if (depth_ == 1 && name == "task_base64") field_ = Field::base64;
    if (field_ != Field::other && found_) throw Error(Fault::data, "the record has two tasks");
    return true;
  }

  bool string(string_t& value) override {
    if (field_ == Field::other) return other();
    auto task = field_ == Field::text ? std::optional(std::move(value)) : decode_base64(value);
    if (!task) throw Error(Fault::data, R"("task_base64" is not base64)");
    task_ = std::move(*task);
    return found_ = true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    if (contains(error.what(), "UTF-8")) {
      throw Error(Fault::data, "byte ", position, " is not UTF-8; convert the input with iconv");
    }
    throw Error(Fault::data, "not valid JSON at byte ", position,
                "; --json needs one whole record a line, as from jq -c");
  }

 private:
  enum class Field { other, text, base64 };

  [[nodiscard]] bool other() const {
    if (depth_ == 0) {
      throw Error(Fault::data, "not a JSON object; ", how_to_split_array,
                  R"(; and leave out --json unless each record has a "task")");
    }
    if (field_ != Field::other) {
      throw Error(Fault::data, "the task is not a string; convert it with jq -c '.task |= tojson'");
    }
    return true;
  }

  std::string& task_;
  std::size_t depth_ = 0;
  Field field_ = Field::other;
  bool found_ = false;
};

}  // namespace

void append_json_text(std::string& out, std::string_view bytes) {
  append_escaped(out += '"', is_utf8(bytes) ? std::string(bytes) : printable(bytes));
  out += '"';
}

void append_json_field(std::string& out, std::string_view name, std::string_view bytes) {
  out += '"';
  out += name;
  const std::size_t after_name = out.size();
  out += R"(":")";
  if (!append_escaped(out, bytes)) {
    out.resize(after_name);
    out += R"(_base64":")";
    append_base64(out, bytes);
  }
  out += '"';
}

bool is_line_of_array(std::string_view line) {
  if (line.starts_with("[{")) return line.ends_with("},");
  return line.starts_with('{') && (line.ends_with("},") || line.ends_with("}]"));
}

std::string_view parse_json_record(std::string_view line, std::string& scratch) {
  if (const auto task = parse_own_spelling(line, scratch)) return *task;
  TaskFinder finder(scratch);
  nlohmann::json::sax_parse(line, &finder);
  if (!finder.found()) {
    throw Error(Fault::data, R"(the record has no "task" or "task_base64"; )",
                "to push each line as it is, leave out --json");
  }
  return scratch;
}

}  // namespace tq
