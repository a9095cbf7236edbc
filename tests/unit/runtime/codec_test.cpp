// Field types, their form on the wire, and what happens to a body that does not fit.
#include <cmath>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "same_text.hpp"
#include "support/errors.hpp"
#include "support/routes.hpp"

namespace askbus::test::codec_test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using std::chrono::system_clock;
using enum ErrorCode;

enum class Colour : std::uint8_t { red, green };

struct Point {
  int x = 0;
  int y = 0;
  ASKBUS_FIELDS(x, y);
  bool operator==(const Point&) const = default;
};

/// Known only to msgpack.
struct Money {
  std::string currency;
  long cents = 0;
  MSGPACK_DEFINE(currency, cents)
  bool operator==(const Money&) const = default;
};

struct Everything {
  bool flag = false;
  std::int64_t negative = 0;
  double real = 0;
  std::string text;
  std::vector<std::uint8_t> blob;
  Colour colour{};
  std::optional<Point> maybe;
  std::map<std::string, std::vector<Point>> shapes;
  std::variant<int, Point> either;
  std::chrono::milliseconds pause{};
  system_clock::time_point when;
  Money price;
  RpcEndpointRef owner;

  using Reply = Everything;
  ASKBUS_MESSAGE("test.Everything", flag, negative, real, text, blob, colour, maybe, shapes, either, pause, when, price,
                 owner);
  bool operator==(const Everything&) const = default;
};

struct Mirror : RpcEndpoint {
  using Handles = Messages<Everything>;
  static Everything receive_and_reply(Everything everything) { return everything; }
};

template <class T>
struct Holds {
  T value{};
  ASKBUS_FIELDS(value);
};

struct Tree {
  std::unique_ptr<Tree> below;
  ASKBUS_FIELDS(below);
};

template <class T>
std::string bytes_of(T value) {
  return RawMessage::from(std::move(value)).bytes;
}

template <class T>
T decode(std::string bytes) {
  return RawMessage{.bytes = std::move(bytes)}.as<T>();
}

template <class T>
bool survives(const T& value) {
  return decode<T>(bytes_of(value)) == value;
}

template <class T>
testing::AssertionResult does_not_fit(const std::string& bytes, std::string_view why) {
  return throws([&] { return decode<T>(bytes); }, bad_message, {why});
}

/// The body as msgpack-c reads and prints it.
template <class T>
std::string shown(T value) {
  const std::string bytes = bytes_of(std::move(value));
  return (std::ostringstream() << *msgpack::unpack(bytes.data(), bytes.size())).str();
}

/// The value as msgpack-c writes it.
template <class T>
std::string packed(const T& value) {
  std::ostringstream out;
  msgpack::pack(out, value);
  return out.str();
}

template <class... Integers>
bool limits_survive() {
  return ((survives(std::numeric_limits<Integers>::min()) && survives(std::numeric_limits<Integers>::max())) && ...);
}

using FieldsOnRoutes = Routes;
ON_EVERY_ROUTE(FieldsOnRoutes);

TEST_P(FieldsOnRoutes, OfEveryKindGoThereAndBack) {
  const RpcEndpointRef mirror = serve<Mirror>({.name = "mirror"});
  const Everything everything{.flag = true,
                              .negative = -5'000'000'000,
                              .real = 0.1,
                              .text = "zero \0 and é"s,
                              .blob = {0, 255},
                              .colour = Colour::green,
                              .maybe = Point{1, 2},
                              .shapes = {{"line", {{0, 0}, {3, 4}}}, {"none", {}}},
                              .either = Point{5, 6},
                              .pause = 250ms,
                              .when = system_clock::now(),
                              .price = {"EUR", 199},
                              .owner = mirror};
  EXPECT_TRUE(mirror.ask(everything).get() == everything);
  EXPECT_TRUE(mirror.ask(Everything()).get() == Everything());
}

TEST(Fields, KeepTheLimitsOfEveryInteger) {
  EXPECT_TRUE((limits_survive<char, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, wchar_t, char32_t>()));
  EXPECT_TRUE((limits_survive<std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>()));
}

TEST(Fields, KeepEveryFloat) {
  EXPECT_TRUE(survives(0.1F));
  EXPECT_TRUE(survives(std::numeric_limits<float>::max()));
  EXPECT_TRUE(survives(std::numeric_limits<float>::denorm_min()));
  EXPECT_TRUE(std::signbit(decode<float>(bytes_of(-0.0F))));
  EXPECT_TRUE(std::isnan(decode<float>(bytes_of(std::nanf("")))));
  EXPECT_TRUE(survives(std::numeric_limits<double>::denorm_min()));
  EXPECT_TRUE(survives(-std::numeric_limits<float>::infinity()));
  EXPECT_TRUE(std::signbit(decode<double>(bytes_of(-0.0))));
  EXPECT_TRUE(std::isnan(decode<double>(bytes_of(std::nan("")))));
}

TEST(Fields, CanBeStandardContainers) {
  EXPECT_TRUE(survives(std::vector<bool>{true, false, true}));
  EXPECT_TRUE(survives(std::vector<std::byte>{std::byte{0}, std::byte{200}}));
  EXPECT_TRUE(survives(std::vector<int>(70'000, 7)));
  EXPECT_TRUE(survives(std::deque<int>{1, 2, 3}));
  EXPECT_TRUE(survives(std::list<int>{1, 2, 3}));
  EXPECT_TRUE(survives(std::forward_list<int>{1, 2, 3}));
  EXPECT_TRUE(survives(std::array<int, 3>{1, 2, 3}));
  EXPECT_TRUE(survives(std::multiset<int>{1, 1, 2}));
  EXPECT_TRUE(survives(std::unordered_set<int>{1, 2, 3}));
  EXPECT_TRUE(survives(std::multimap<int, int>{{1, 3}, {1, 2}}));
  EXPECT_TRUE(survives(std::unordered_map<Colour, std::string>{{Colour::red, "stop"}, {Colour::green, "go"}}));
  EXPECT_TRUE(survives(std::tuple<int, std::pair<bool, std::string>, std::tuple<>>{1, {true, "a"}, {}}));
}

TEST(Fields, CanBeEmptyOrOwnedThroughAPointer) {
  EXPECT_TRUE(survives(std::vector<std::optional<int>>{1, std::nullopt}));
  EXPECT_EQ(*decode<std::shared_ptr<const int>>(bytes_of(std::make_unique<int>(7))), 7);
  EXPECT_EQ(decode<std::unique_ptr<int>>(bytes_of(std::shared_ptr<int>())), nullptr);
}

TEST(Fields, KeepWhichAlternativeAVariantHolds) {
  using Twins = std::variant<std::monostate, int, int>;
  EXPECT_TRUE(survives(Twins()));
  EXPECT_TRUE(survives(Twins(std::in_place_index<1>, 7)));
  EXPECT_TRUE(survives(Twins(std::in_place_index<2>, 7)));
}

TEST(Fields, CanBeDurationsAndTimePoints) {
  EXPECT_TRUE(survives(forever));
  EXPECT_TRUE(survives(std::chrono::duration<double>(-1.5)));
  EXPECT_TRUE(survives(std::chrono::steady_clock::now()));
  EXPECT_TRUE(survives(system_clock::time_point(-1ns)));
  EXPECT_TRUE(survives(system_clock::time_point::min()));
  EXPECT_TRUE(survives(system_clock::time_point::max()));
  EXPECT_TRUE(survives(std::chrono::sys_days(std::chrono::year(1066) / 10 / 14)));
}

TEST(Fields, TakeWhatTheBodySaysInPlaceOfTheirDefaults) {
  struct Defaults {
    std::vector<int> list{1, 2};
    std::optional<int> number = 3;
    ASKBUS_FIELDS(list, number);
  };
  const auto decoded = decode<Defaults>(bytes_of(Defaults{.list = {9}, .number = std::nullopt}));
  EXPECT_EQ(decoded.list, std::vector{9});
  EXPECT_EQ(decoded.number, std::nullopt);
}

TEST(WireForm, IsAMapByFieldName) {
  EXPECT_EQ(shown(Holds<std::vector<Point>>{{{1, -2}}}), R"({"value":[{"x":1,"y":-2}]})");
  EXPECT_EQ(shown(PoisonPill()), "{}");
}

TEST(WireForm, IsPlainMsgpackForEachKindOfField) {
  EXPECT_EQ(shown(Colour::green), "1");
  EXPECT_EQ(shown(std::optional<int>()), "null");
  EXPECT_EQ(shown(RpcEndpointRef()), "null");
  EXPECT_EQ(shown(std::variant<int, std::string>("a")), R"([1,"a"])");
  EXPECT_EQ(shown(250ms), "250");
  EXPECT_EQ(shown(Money{"EUR", 199}), R"(["EUR",199])");
  EXPECT_EQ(bytes_of(std::vector<std::uint8_t>{7}), "\xc4\x01\x07");
  EXPECT_EQ(bytes_of(2.0), "\xcb\x40\0\0\0\0\0\0\0"s);
  EXPECT_EQ(bytes_of(system_clock::time_point(2s + 1ns)), "\xc7\x0c\xff\0\0\0\1\0\0\0\0\0\0\0\2"s);
}

TEST(WireForm, OfAFloatHas32Bits) {
  EXPECT_EQ(bytes_of(2.0F), "\xca\x40\0\0\0"s);
  EXPECT_EQ(bytes_of(std::chrono::duration<float>(-1.5F)), "\xca\xbf\xc0\0\0"s);
  EXPECT_EQ(bytes_of(std::vector<float>(1000, 0.1F)).size(), 3 + (5 * 1000));
}

/// Everywhere that a character can be. With `signed char` and `unsigned char`, it is what each platform's `char` holds.
template <class Char>
struct Characters {
  enum class Mark : Char {};

  static Characters all(int bits) {
    const auto each = static_cast<Char>(bits);
    return {each, {each, each}, {each}, {{each, each}}, Mark{each}, {{Mark{each}, 1}}, each, each, {each, 1}};
  }

  Char alone{};
  std::array<Char, 2> array{};
  std::list<Char> list;
  std::map<Char, Char> map;
  Mark mark{};
  std::map<Mark, int> by_mark;
  std::optional<Char> maybe;
  std::variant<std::monostate, Char> either;
  std::pair<Char, int> pair;
  ASKBUS_FIELDS(alone, array, list, map, mark, by_mark, maybe, either, pair);
  bool operator==(const Characters&) const = default;
};

template <class Char>
void expect_to_cross_platforms(int bits) {
  const auto ours = Characters<Char>::all(bits);
  const std::string as_signed = bytes_of(Characters<std::make_signed_t<Char>>::all(bits));
  const std::string as_unsigned = bytes_of(Characters<std::make_unsigned_t<Char>>::all(bits));
  EXPECT_EQ(bytes_of(ours), as_signed) << bits;
  EXPECT_TRUE(decode<Characters<Char>>(as_signed) == ours) << bits;
  EXPECT_TRUE(decode<Characters<Char>>(as_unsigned) == ours) << bits;
}

TEST(WireForm, OfACharacterIsSignedAndIsAlsoReadUnsigned) {
  for (int bits = 0; bits < 256; ++bits) expect_to_cross_platforms<char>(bits);
  for (const int bits : {0, 0x20ac, INT32_MAX, INT32_MIN, -1}) expect_to_cross_platforms<wchar_t>(bits);
}

TEST(WireForm, OfTextOfAnyKindIsAString) {
  const RawMessage expected{"string", "\xa2hi"};
  EXPECT_EQ(RawMessage::from("hi"), expected);
  EXPECT_EQ(RawMessage::from("hi"s), expected);
  EXPECT_EQ(RawMessage::from(std::string_view("hi")), expected);
}

TEST(WireForm, OfARefIsPlainDataThatOnlyAnEnvCanBind) {
  testkit::TestEnv env({.name = "home"});
  const RpcEndpointRef ref = env.setup_endpoint<Mirror>("mirror");
  struct Plain {
    std::string env;
    std::uint64_t incarnation = 0;
    std::string address;
    std::string path;
    std::uint64_t uid = 0;
    ASKBUS_FIELDS(env, incarnation, address, path, uid);
  };
  const auto plain = decode<Plain>(bytes_of(ref));
  EXPECT_EQ((EnvId{plain.env, plain.incarnation, plain.address}), env.id());
  EXPECT_EQ(plain.path, "/user/mirror");
  EXPECT_NE(plain.uid, 0);
  EXPECT_TRUE(does_not_fit<RpcEndpointRef>(bytes_of(ref), "in an endpoint's turn"));
}

TEST(WireForm, MayBeAsOtherLanguagesWriteIt) {
  EXPECT_EQ(decode<double>(packed(-3)), -3.0);
  EXPECT_EQ(decode<double>(packed(0.5F)), 0.5);
  EXPECT_EQ(decode<std::uint8_t>("\xd3\0\0\0\0\0\0\0\7"s), 7);
  EXPECT_EQ(decode<std::string>("\xc4\x02hi"), "hi");
  EXPECT_EQ(decode<std::vector<char>>("\xa1x"), std::vector{'x'});
  EXPECT_EQ(decode<system_clock::time_point>("\xd6\xff\0\0\0\2"s), system_clock::time_point(2s));
  EXPECT_EQ(decode<system_clock::time_point>("\xd7\xff\0\0\0\4\0\0\0\2"s), system_clock::time_point(2s + 1ns));
  for (const std::string& nothing : {""s, "\xc0"s, "\x80"s}) EXPECT_NO_THROW(decode<PoisonPill>(nothing));
}

TEST(Evolution, IgnoresUnknownFieldsAndTheirOrder) {
  struct Newer {
    std::map<std::string, std::vector<Point>> extra;
    int y = 0;
    int x = 0;
    ASKBUS_FIELDS(extra, y, x);
  };
  EXPECT_TRUE(decode<Point>(bytes_of(Newer{.extra = {{"x", {{7, 7}}}}, .y = 2, .x = 1})) == (Point{1, 2}));
}

TEST(Evolution, LetsOnlyAnOptionalFieldBeMissing) {
  struct Newer {
    int x = 0;
    std::optional<int> z;
    std::optional<int> weight = 1;
    ASKBUS_FIELDS(x, z, weight);
  };
  const auto newer = decode<Newer>(bytes_of(Point{5, 6}));
  EXPECT_EQ(std::tuple(newer.x, newer.z, newer.weight), std::tuple(5, std::nullopt, 1));
  EXPECT_TRUE(does_not_fit<Point>(bytes_of(newer), R"(field "y": it is missing)"));
}

TEST(Evolution, PassesAnUnknownEnumeratorAndRefusesAnUnknownAlternative) {
  EXPECT_EQ(static_cast<int>(decode<Colour>(packed(9))), 9);
  EXPECT_TRUE((does_not_fit<Holds<std::variant<int, bool>>>(bytes_of(Holds<std::pair<int, int>>{{2, 0}}),
                                                            R"(field "value": 2 is not from 0 to 1)")));
}

TEST(Misfit, NamesTheWayToTheField) {
  using Loose = std::vector<std::map<std::string, int>>;
  EXPECT_TRUE(does_not_fit<Holds<std::vector<Point>>>(bytes_of(Holds<Loose>{{{{"x", 1}, {"y", 2}}, {{"x", 1}}}}),
                                                      R"(field "value[1].y": it is missing)"));
  EXPECT_TRUE(does_not_fit<Holds<int>>(bytes_of(Holds<std::string>{"7"}),
                                       R"(field "value": expected an integer, found a string)"));
  EXPECT_TRUE(does_not_fit<Holds<Money>>(bytes_of(Holds<int>{}), R"(field "value": its msgpack adaptor refused it)"));
  EXPECT_TRUE(does_not_fit<Point>(packed(std::vector{1, 2}), "the body: expected a map, found an array"));
}

TEST(Misfit, IsNeverRoundedOrCutToFit) {
  EXPECT_TRUE(does_not_fit<std::uint8_t>(packed(256), "256 is not from 0 to 255"));
  EXPECT_TRUE(does_not_fit<std::uint64_t>(packed(-1), "-1 is not from 0"));
  EXPECT_TRUE(does_not_fit<std::int64_t>(packed(1ULL << 63U), "9223372036854775808 is not from"));
  EXPECT_TRUE(does_not_fit<int>(packed(2.5), "found a float"));
  EXPECT_TRUE(does_not_fit<bool>(packed(1), "expected a boolean"));
  EXPECT_TRUE(does_not_fit<float>(bytes_of(1e300), "too large for a float"));
  EXPECT_TRUE((does_not_fit<std::array<int, 3>>(packed(std::vector{1, 2}), "expected 3 elements, found 2")));
  EXPECT_TRUE(does_not_fit<system_clock::time_point>(bytes_of(std::chrono::sys_seconds::max()), "out of range"));
  EXPECT_TRUE(does_not_fit<int>(packed(1) + packed(2), "bytes follow the value"));
}

TEST(Misfit, IncludesANumberThatIsNoCharacterOnAnyPlatform) {
  EXPECT_TRUE(does_not_fit<char>(packed(256), "256 is not from -128 to 255"));
  EXPECT_TRUE(does_not_fit<char>(packed(-129), "-129 is not from -128 to 255"));
  EXPECT_TRUE(does_not_fit<wchar_t>(packed(1LL << 32U), "is not from -2147483648 to 4294967295"));
  EXPECT_TRUE(does_not_fit<signed char>(packed(128), "128 is not from -128 to 127"));
  EXPECT_TRUE(does_not_fit<unsigned char>(packed(-1), "-1 is not from 0 to 255"));
}

TEST(Misfit, IncludesAnIntegerThatAFloatingFieldWouldRound) {
  EXPECT_TRUE(does_not_fit<Holds<float>>(bytes_of(Holds<int>{16'777'217}),
                                         R"(field "value": a float cannot hold the integer 16777217 exactly)"));
  EXPECT_TRUE(does_not_fit<float>(packed(-16'777'219), "the integer -16777219 exactly"));
  EXPECT_TRUE(does_not_fit<double>(packed(-9'007'199'254'740'993), "a double cannot hold"));
  EXPECT_TRUE(does_not_fit<double>(packed(INT64_MAX), "9223372036854775807"));
  EXPECT_TRUE(does_not_fit<double>(packed(UINT64_MAX), "18446744073709551615"));
  EXPECT_TRUE(does_not_fit<std::chrono::duration<float>>(packed(123'456'789), "a float cannot hold"));
  EXPECT_TRUE(does_not_fit<float>(packed("1"s), "expected a float, found a string"));
}

TEST(FloatingFields, TakeEveryIntegerThatTheyHoldExactly) {
  EXPECT_EQ(decode<float>(packed(0)), 0.0F);
  EXPECT_EQ(decode<float>(packed(-16'777'215)), -16'777'215.0F);
  EXPECT_EQ(decode<float>(packed(16'777'218)), 16'777'218.0F);
  EXPECT_EQ(decode<float>(packed(INT64_MIN)), -0x1p63F);
  EXPECT_EQ(decode<double>(packed(9'007'199'254'740'991)), 0x1p53 - 1);
  EXPECT_EQ(decode<double>(packed(UINT64_MAX - 2047)), 0x1p64 - 2048);
}

TEST(FloatingFields, RoundADoubleToTheNearestFloatUnlessItOverflows) {
  using Limits = std::numeric_limits<float>;
  EXPECT_EQ(decode<float>(bytes_of(0.1)), 0.1F);
  EXPECT_EQ(decode<float>(bytes_of(1e-60)), 0.0F);
  EXPECT_EQ(decode<float>(bytes_of(3.4028235e38)), Limits::max());  // As it is printed, which is a little more.
  EXPECT_EQ(decode<float>(bytes_of(double{Limits::infinity()})), Limits::infinity());
  for (const double number : {3.4028236e38, -3.4028236e38})
    EXPECT_TRUE(does_not_fit<float>(bytes_of(number), "too large for a float"));
}

TEST(FloatingFields, InAVectorMayEachComeInAnyFormat) {
  const RawMessage mixed = RawMessage::from(std::tuple(0.5F, 1.5F, 2, 3.5, 4.5F));
  EXPECT_EQ(mixed.as<std::vector<float>>(), (std::vector{0.5F, 1.5F, 2.0F, 3.5F, 4.5F}));
  EXPECT_EQ(mixed.as<std::vector<double>>(), (std::vector{0.5, 1.5, 2.0, 3.5, 4.5}));
  EXPECT_THAT([] { std::ignore = RawMessage::from(std::tuple(0.5F, 1.5F, true)).as<std::vector<float>>(); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("[2]")));
  RawMessage cut = RawMessage::from(std::vector(100, 0.25));
  cut.bytes.pop_back();
  EXPECT_THROW(std::ignore = cut.as<std::vector<double>>(), Error);
}

TEST(Evolution, TellsApartNamesOfAnyLengthThatDifferInAnyByte) {
  for (std::string name; name.size() < 20; name += 'a') {
    EXPECT_TRUE(same_text(name, std::string(name)));
    EXPECT_FALSE(same_text(name, name + 'a'));
    for (std::size_t at = 0; at < name.size(); ++at)
      EXPECT_FALSE(same_text(name, std::string(name).replace(at, 1, "b")));
  }
}

TEST(Misfit, IncludesEveryBodyThatIsCutShort) {
  const std::string whole = bytes_of(Everything{.text = "text", .shapes = {{"dot", {{1, 1}}}}});
  for (std::size_t size = 1; size < whole.size(); ++size)
    EXPECT_TRUE(does_not_fit<Everything>(whole.substr(0, size), "cut short")) << size;
  EXPECT_TRUE(does_not_fit<std::vector<int>>("\xdd\xff\xff\xff\xff", "cut short"));
}

TEST(Misfit, IncludesNestingPastTheLimitInEitherDirection) {
  const auto tree = [](std::size_t depth) {
    Tree top;
    for (; depth > 1; --depth) top.below = std::make_unique<Tree>(Tree{std::move(top.below)});
    return top;
  };
  const std::string deepest = bytes_of(tree(max_nesting));
  EXPECT_EQ(bytes_of(decode<Tree>(deepest)), deepest);
  EXPECT_TRUE(throws([&] { return bytes_of(tree(max_nesting + 1)); }, bad_message, {"nested more than 64 deep"}));
  EXPECT_TRUE(does_not_fit<Tree>("\x81" + packed("below"s) + deepest, "nested more than 64 deep"));
  EXPECT_TRUE(does_not_fit<Point>("\x81" + packed("unknown"s) + deepest, "nested more than 64 deep"));
}

}  // namespace
}  // namespace askbus::test::codec_test
