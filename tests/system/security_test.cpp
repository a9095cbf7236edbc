// Keys and permits as a user of the programs meets them.
#include <csignal>
#include <list>

#include "programs.hpp"
#include "support/proxy.hpp"
#include "support/scratch.hpp"
#include "text.hpp"

namespace askbus::test::security_test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// The lines of the guide's first block of code in that language.
Words example_in(const std::string& language) {
  std::ifstream page("docs/security.md");
  std::string line;
  while (std::getline(page, line) && line != "```" + language) {
  }
  Words lines;
  while (std::getline(page, line) && line != "```") lines.push_back(line);
  return lines;
}

std::string joined(const Words& lines, const std::string& end) {
  std::string text;
  for (const std::string& line : lines) text += line + end;
  return text;
}

/// Runs the programs in a directory of their own.
class InScratch : public testing::Test {
 protected:
  [[nodiscard]] Words here(const Words& command) const { return Words{"env", "-C", scratch.path()} + command; }
  [[nodiscard]] Words askbus(const Words& arguments) const { return here(Words{program("askbus")} + arguments); }

  Scratch scratch;
};

using Guide = InScratch;

TEST_F(Guide, GoesFromNothingToASecuredBrokerWithTwoEnvsInFiveCommands) {
  const Words lines = example_in("sh");
  ASSERT_THAT(lines, testing::SizeIs(5));
  const std::string path = concat("PATH=", program(""), ":", std::getenv("PATH"));
  std::list<Process> started;
  std::string address;
  for (std::string line : lines) {
    const bool in_background = line.ends_with(" &");
    if (in_background) line.pop_back();
    const bool is_broker = line.starts_with("askbus-broker ");
    if (is_broker) line += "--listen 127.0.0.1:0";
    Process& process = started.emplace_back(here({path, "ASKBUS_BROKER=" + address, "bash", "-c", "exec " + line}));
    if (!in_background) {
      ASSERT_EQ(process.wait(), 0) << line << ": " << process.err();
    } else if (const std::string ready = process.ready(); is_broker) {
      address = ready;
    }
  }
  EXPECT_EQ(started.back().out(), "\"hello\"\n");
  EXPECT_THAT(run(askbus({"ls", "--broker", address, "--connect-timeout", "2s"})), fails(1, "uses keys"));
}

using Keygen = InScratch;

TEST_F(Keygen, WritesASecretThatOnlyItsOwnerCanReadWhateverTheUmask) {
  EXPECT_THAT(run(in_shell(R"(umask 0 && exec "$@")", askbus({"keygen", "app"}))),
              testing::FieldsAre(0, "", AllOf(HasSubstr("app.key"), HasSubstr("app.pub"))));
  EXPECT_EQ(fs::status(scratch / "app.key").permissions(), fs::perms{0600});
  EXPECT_EQ(fs::status(scratch / "app.pub").permissions(), fs::perms{0644});
  EXPECT_THAT(scratch.read("app.key"), testing::MatchesRegex("askbus-secret-key-1 [0-9a-f]{64}\n"));
  EXPECT_THAT(scratch.read("app.pub"), testing::MatchesRegex("askbus-public-key-1 [0-9a-f]{64}\n"));

  ASSERT_EQ(run(askbus({"keygen", "other"})).status, 0);
  EXPECT_NE(scratch.read("other.key"), scratch.read("app.key"));
}

TEST_F(Keygen, OverwritesNothingFollowsNoLinkAndLeavesNoHalfOfAPair) {
  scratch.write("a.key", "mine");
  scratch.write("b.pub", "mine");
  fs::create_symlink("elsewhere", scratch / "c.key");
  for (const char* name : {"a", "b", "c"}) EXPECT_THAT(run(askbus({"keygen", name})), fails(1, "never overwritten"));
  EXPECT_THAT(run(askbus({"keygen", "nowhere/d"})), fails(1, "No such file or directory"));
  EXPECT_THAT(run(askbus({"keygen"})), fails(2, "NAME"));
  EXPECT_THAT(scratch.names(), ElementsAre("a.key", "b.pub", "c.key"));
  EXPECT_EQ(scratch.read("a.key") + scratch.read("b.pub"), "minemine");
}

class Secured : public InScratch {
 protected:
  Secured() {
    fs::create_directory(scratch / "keys");
    for (const char* name : {"broker", "admin", "worker", "keys/pager", "stranger"}) generate_keys(scratch / name);
  }

  /// It runs elsewhere, so that the file's paths must start from the file.
  [[nodiscard]] Words broker_with(const std::string& config) const {
    return {program("askbus-broker"), "--config", scratch.write("broker.toml", config), "--listen", "127.0.0.1:0"};
  }

  void start(const Words& command) {
    address = line_with(listener.emplace(merged(command)), "ready ").substr(std::string_view("ready ").size());
  }

  /// Returns what the broker says of it.
  std::string reload(const std::string& config) {
    scratch.write("broker.toml", config);
    listener->signal(SIGHUP);
    return line_with(*listener, " permits");
  }

  [[nodiscard]] Words as(const std::string& key, const Words& arguments) const {
    return askbus(arguments + Words{"--broker", address, "--key", key + ".key", "--server-key", "broker.pub"});
  }

  [[nodiscard]] Finished ask(const std::string& key, const std::string& word) const {
    return run(as(key, {"ask", uri, "Word", '"' + word + '"'}));
  }

  static Finished answered(const std::string& word) { return printed('"' + word + "\"\n"); }

  void start_echo() { echo.emplace(as("admin", {"echo", "--name", "demo", "--join", "resize"})).ready(); }

  const std::string admin_alone = "key = 'broker.key'\n[permits.admin]\nall = true\n";
  std::optional<Process> listener;
  std::optional<Process> echo;
  std::string address;
  std::string uri = "askbus://demo/user/echo";
};

using Config = Secured;

TEST_F(Config, OfTheGuideWorksHoweverItWasSaved) {
  const Words lines = example_in("toml");
  const std::string plain = joined(lines, "\n");
  for (const std::string& saved : {plain, joined(lines, "\r\n"), "\xef\xbb\xbf" + plain,
                                   plain.substr(0, plain.size() - 1), "\n\n" + joined(lines, " \t\n\n")}) {
    start(broker_with(saved));
    EXPECT_EQ(run(as("keys/pager", {"ls"})), printed(""));
    EXPECT_THAT(run(as("worker", {"ls"})), fails(1, R"(key "worker" may not take the env name)"));
  }
}

TEST_F(Config, InUtf16IsNamedAsSuch) {
  std::string wide = "\xff\xfe";
  for (const char letter : admin_alone) wide += {letter, '\0'};
  EXPECT_THAT(run(broker_with(wide)), fails(1, "UTF-16. Save it as UTF-8"));
}

TEST_F(Config, ThatIsWrongIsRefusedWithTheLineAndTheCause) {
  const std::vector<std::pair<Words, std::string>> mistakes{
      {{"listen 7450"}, "expected '='"},
      {{"cluster = 'a'", "cluster = 'b'"}, "cannot redefine"},
      {{"cluster = 'caf\xe9'"}, "utf-8"},
      {{"lisen = 'a'"}, R"(there is no setting "lisen" here, only cluster, http, insecure, key, listen)"},
      {{"listen = 7450"}, "listen: it must be text in quotes"},
      {{"listen = 'localhost:70000'"}, "the port must be a number from 0 to 65535"},
      {{"cluster = 'a/b'"}, "not a valid cluster name"},
      {{"insecure = 'yes'"}, "insecure: it must be true or false"},
      {{"max_message_size = '1MiB'"}, "a number of bytes"},
      {{"max_message_size = -1"}, "a number of bytes"},
      {{"max_message_size = 2_000_000_000"}, "max_message_size must be"},
      {{"permits = ['admin']"}, "permits: it must be a table"},
      {{"[permits]", "admin = true"}, "write [permits.admin]"},
      {{"[permits.admin]", "taps = true"}, R"(there is no setting "taps")"},
      {{"[permits.admin]", "envs = 'a'"}, "envs: it must be a list"},
      {{"[permits.admin]", "talk_to = [1]"}, "talk_to: it must be text in quotes"},
      {{"[permits.admin]", "topics = ['a/b']"}, R"(it contains "/")"},
      {{"[permits.admin]", R"(services = ["\u001b[2J"])"}, R"("\x1b[2J")"},
  };
  for (const auto& [lines, cause] : mistakes) {
    const Finished refused = run(broker_with("# A comment.\r\n\r\n" + joined(lines, "\r\n")));
    EXPECT_THAT(refused, AllOf(fails(1, concat("broker.toml, line ", 2 + lines.size(), ": ")), fails(1, cause)));
  }
}

TEST_F(Config, ThatNamesTheWrongFilesIsRefusedWithTheFileAndTheCause) {
  const auto expect_refusal = [&](const std::string& config, const std::string& cause) {
    EXPECT_THAT(run(broker_with(config)), fails(1, cause));
  };
  expect_refusal(admin_alone + "[permits.nobody]", R"(nobody.pub": No such file)");
  expect_refusal(admin_alone + "[permits.twin]\nkey = 'admin.pub'", "one key has two permits");
  expect_refusal("key = 'broker.pub'\n[permits.admin]", R"(broker.pub": it is a public key)");
  expect_refusal("key = 'broker.key'", "nobody could connect");
  expect_refusal("[permits.admin]", "pass --key");
  EXPECT_THAT(run({program("askbus-broker"), "--config", scratch / "none"}), fails(1, R"(none": No such file)"));
  EXPECT_THAT(run({program("askbus-broker"), "--config", scratch.path()}), fails(1, "Is a directory"));
}

using Sighup = Secured;

TEST_F(Sighup, LeavesTheTapOfARemovedKeyWithNothingMore) {
  const std::string kept = admin_alone + "[permits.worker]\ntap = true\n";
  start(broker_with(kept + "[permits.stranger]\ntap = true\n"));
  start_echo();
  Process staying(as("worker", {"tap", "--json"}));
  Process removed(merged(as("stranger", {"tap", "--json"})));
  staying.ready();
  line_with(removed, "ready ");
  ASSERT_EQ(ask("admin", "earlier"), answered("earlier"));
  line_with(removed, "earlier");

  EXPECT_THAT(reload(kept), HasSubstr("reloaded the permits, of which there are 2"));
  ASSERT_EQ(ask("admin", "later"), answered("later"));
  line_with(staying, "later");
  line_with(removed, "no permit has this key");
  removed.signal(SIGTERM);
  EXPECT_THAT(finish(removed).out, Not(HasSubstr("later")));
  EXPECT_THAT(run(as("stranger", {"tap"})), fails(1, "no permit"));
}

TEST_F(Sighup, WithABadFileLeavesTheOldRulesAndWithAGoodOneAdmitsANewKey) {
  start(broker_with(admin_alone));
  start_echo();
  const std::string worker_alone = "key = 'broker.key'\n[permits.worker]\nall = true\n";
  for (const auto& [mistake, cause] : {std::pair("tap = 1", "line 4"), std::pair("[permits.nobody]", "nobody.pub")}) {
    EXPECT_THAT(reload(worker_alone + mistake), AllOf(HasSubstr("the old permits stay in force"), HasSubstr(cause)));
    EXPECT_EQ(ask("admin", "still"), answered("still"));
    EXPECT_THAT(ask("worker", "yet"), fails(1, "no permit"));
  }
  EXPECT_THAT(reload(""), AllOf(HasSubstr("the old permits stay in force"), HasSubstr("it is empty")));
  EXPECT_THAT(reload(admin_alone + "[permits.worker]\nall = true\n"), HasSubstr("reloaded"));
  EXPECT_EQ(ask("worker", "now"), answered("now"));
}

TEST_F(Secured, AnEnvThatListensServesOnlyTheKeysAllowedAndShowsItsTrafficOnlyToThoseAllowedToTap) {
  start(askbus({"echo", "--name", "shop", "--listen", "127.0.0.1:0", "--key", "broker.key", "--allow", "admin.pub",
                "--allow-tap", "worker.pub"}));
  uri = "askbus.tcp://shop@" + address + "/user/echo";
  Process tap(as("worker", {"tap", "--json"}));
  tap.ready();
  EXPECT_EQ(ask("admin", "open"), answered("open"));
  EXPECT_THAT(line_with(tap, "Word"), HasSubstr(R"("body":"open")"));

  EXPECT_THAT(ask("stranger", "open"), fails(1, "no permit"));
  EXPECT_THAT(ask("worker", "open"), fails(1, R"(key "worker" may not)"));
  EXPECT_THAT(run(as("admin", {"tap"})), fails(1, R"(key "admin" may not tap)"));
}

TEST_F(Secured, LsShowsEnvsServicesAndTopicsOnlyToAKeyThatMayList) {
  start(broker_with(admin_alone + "[permits.worker]\nenvs = ['*']\ntalk_to = ['*']\n" +
                    "[permits.stranger]\nenvs = ['*']\nlist = true\n"));
  start_echo();
  EXPECT_EQ(run(as("admin", {"ls"})),
            printed("env demo\n  /user/echo\n    both * -> any\nservice resize\n  askbus://demo/user/echo\n"));
  EXPECT_THAT(run(as("stranger", {"ls"})).out, HasSubstr("env demo\n  (denied: "));
  Process subscriber(as("admin", {"subscribe", "jobs.*"}));
  subscriber.ready();
  EXPECT_THAT(run(as("admin", {"ls"})).out, HasSubstr("topic jobs.*\n  env-"));
  EXPECT_THAT(run(as("worker", {"ls"})), fails(1, R"(key "worker" may not list (`list` in its permit))"));
}

TEST_F(Secured, NoOutputHoldsASecretEvenWhenOneIsGivenInTheWrongPlace) {
  start(broker_with(admin_alone + "tap = true\n"));
  start_echo();
  Process tap(as("admin", {"tap", "--json"}));
  tap.ready();
  EXPECT_EQ(ask("admin", "hello"), answered("hello"));
  line_with(tap, "hello");
  std::string output = ask("stranger", "hello").err + run(askbus({"keygen", "new"})).err;
  reload(admin_alone + "key = 'admin.key'\n");
  for (Process* process : {&tap, &*echo, &*listener}) {
    process->signal(SIGTERM);
    const Finished finished = finish(*process);
    output += finished.out + finished.err;
  }
  EXPECT_THAT(output, AllOf(HasSubstr(R"(link of "demo" opened)"), HasSubstr("no permit has its key")));

  const auto add_refusal = [&](const Words& command) {
    const Finished refused = run(command);
    EXPECT_EQ(refused.status, 1) << refused;
    output += refused.out + refused.err;
  };
  const std::string secret = scratch.read("broker.key");
  const std::string pasted = secret.substr(0, secret.size() - 1);
  add_refusal(broker_with(secret));
  add_refusal(broker_with("key = '" + pasted + "'\n[permits.admin]"));
  add_refusal(broker_with(admin_alone + "key = '" + pasted + "'"));
  add_refusal(broker_with(admin_alone) + Words{"--allow", scratch / "worker.key"});
  add_refusal(askbus({"ls", "--broker", address, "--key", pasted, "--server-key", "broker.pub"}));
  add_refusal(askbus({"ls", "--broker", address, "--key", "admin.key", "--server-key", "broker.key"}));

  for (const char* name : {"broker", "admin", "worker", "stranger", "new"}) {
    const std::string file = scratch.read(concat(name, ".key"));
    for (std::size_t at = file.find(' ') + 1; at + 16 < file.size(); at += 16)
      EXPECT_THAT(output, Not(HasSubstr(file.substr(at, 16)))) << "of " << name;
  }
}

TEST_F(Secured, ACaptureShowsWhatAPlainLinkCarriesAndNothingOfAKeyedOne) {
  const std::string word = joined(Words(100, "confidential"), " ");
  const auto capture = [&](const Words& listener_keys, const Words& dialler_keys) {
    start(here(Words{program("askbus-broker"), "--listen", "127.0.0.1:0"} + listener_keys));
    Proxy relay;
    relay.record();
    relay.forward_to(address);
    const Words through_relay = Words{"--broker", relay.address()} + dialler_keys;
    Process server(askbus(Words{"echo", "--name", "treasury"} + through_relay));
    server.ready();
    EXPECT_EQ(run(askbus(Words{"ask", "askbus://treasury/user/echo", "bank.Word", '"' + word + '"'} + through_relay)),
              answered(word));
    return relay.recording();
  };
  const std::string plain = capture({}, {});
  const std::string keyed =
      capture({"--key", "broker.key", "--allow", "admin.pub"}, {"--key", "admin.key", "--server-key", "broker.pub"});
  EXPECT_GT(keyed.size(), 4 * word.size());  // The ask and the reply each cross two links.
  for (const char* text : {"confidential", "treasury", "bank.Word", "/user/echo"}) {
    EXPECT_NE(plain.find(text), std::string::npos) << text;
    EXPECT_EQ(keyed.find(text), std::string::npos) << text;
  }
}

}  // namespace
}  // namespace askbus::test::security_test
