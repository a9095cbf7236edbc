#include <pybind11/stl/filesystem.h>

#include <askbus/rpc_env.hpp>

#include "api/wiring.hpp"
#include "backlog.hpp"
#include "endpoint.hpp"
#include "errors.hpp"
#include "system/shutdown.hpp"
#include "target.hpp"

namespace askbus::python {
namespace {

using std::filesystem::path;

/// Has the loop call `write(level, line)`. A loop that falls far behind loses lines, and is told so.
LogSink log_to(const EventLoop& loop, py::handle write) {
  constexpr std::size_t most_queued = 10'000;
  struct Counts {
    std::atomic<std::size_t> queued, dropped;
  };
  return [write = loop.keep(write), executor = loop.executor(), counts = std::make_shared<Counts>()](
             LogLevel level, std::string_view line) {
    if (counts->queued >= most_queued) return void(++counts->dropped);
    ++counts->queued;
    detail::run_on(*executor, [write, counts, level, kept = std::string(line)] {
      const auto log = [&](LogLevel as, std::string_view text) {
        call(write.get(), py::int_(static_cast<int>(as)), to_str(text));
      };
      --counts->queued;
      log(level, kept);
      if (const std::size_t dropped = counts->dropped.exchange(0))
        log(LogLevel::warning, concat(dropped, " lines were not logged, since the event loop was busy"));
    });
  };
}

/// How far a file has got, for Python to look at when it likes.
struct Gauge {
  std::atomic<std::uint64_t> done, total;
};

/// An RpcEnv that has a home in one event loop, which gets its log and its dead letters. Callers hold the GIL.
class Env {
 public:
  Env(EnvOptions options, EventLoop& home, py::handle log) : home_(home.executor()) {
    options.log = log_to(home, log);
    options.threads = 2;  // Python's endpoints do not run on the pool.
    // If this throws, the env ends at once, and waits for its home to do its part.
    const auto guest = std::make_shared<Guest>();
    without_gil([&] { env_ = std::make_unique<RpcEnv>(std::move(options), detail::Embedding{guest, registered_}); });
    guest->move_to(home_);
  }
  /// One that has not ended stays as it is, since ending it would wait for Python.
  ~Env() { std::ignore = env_.release(); }
  Env(const Env&) = delete;
  Env& operator=(const Env&) = delete;

  [[nodiscard]] RpcEnv& get() const {
    if (!env_) throw Error(ErrorCode::shutting_down, "the env has been closed");
    return *env_;
  }
  [[nodiscard]] detail::Wiring& wiring() const { return get().wiring(); }

  [[nodiscard]] Operation registered() const { return Operation::of(Future<void>(registered_)); }
  [[nodiscard]] Operation terminated() const { return {wiring().terminated, nullptr}; }
  [[nodiscard]] Operation ended() const {
    return Operation::of(detail::when_ended(wiring().dispatcher->system(), forever));
  }
  /// After ended().
  void destroy() {
    std::unique_ptr<RpcEnv> last = std::move(env_);
    without_gil([&] { last = nullptr; });
  }

  void on_dead_letter(py::handle callback, Style style) const {
    get().on_dead_letter([callback = KeptObject(callback, home_), style](const DeadLetter& letter) {
      try {
        call(callback.get(), to_str(letter.target), to_str(letter.type), py::str(to_string(letter.reason)),
             py::bool_(letter.may_have_run), to_str(letter.text), body_of(letter, style));
      } catch (py::error_already_set& thrown) {
        is_ordinary(thrown) ? thrown.discard_as_unraisable("askbus") : EventLoop::running().pass_on_if_fatal(thrown);
      }
    });
  }

 private:
  /// Runs work where it is posted until the env has been built, and so while no callback can be there.
  class Guest final : public detail::Executor {
   public:
    void move_to(std::shared_ptr<LoopExecutor> home) {
      const std::scoped_lock lock(mutex_);
      home_ = std::move(home);
    }
    void execute(std::shared_ptr<detail::Runnable> work) override {
      const std::scoped_lock lock(mutex_);
      if (home_) return home_->execute(std::move(work));
      while (work->run()) {
      }
    }

   private:
    std::recursive_mutex mutex_;
    std::shared_ptr<LoopExecutor> home_;
  };

  static py::object body_of(const DeadLetter& letter, Style style) {
    if (!letter.message) return py::none();
    try {
      return decode({.body = letter.message->bytes, .streams = &letter.message->streams}, Schema::any(),
                    detail::current_runtime(), style);
    } catch (const Error&) {
      return py::none();
    }
  }

  std::shared_ptr<LoopExecutor> home_;
  std::shared_ptr<detail::PendingReply<void>> registered_ = std::make_shared<detail::PendingReply<void>>();
  std::unique_ptr<RpcEnv> env_;
};

/// Makes `function(env, arguments...)` a method of Env, which never waits.
template <class Result, class... Arguments>
auto of_env(Result (*function)(RpcEnv&, Arguments...)) {
  return [function](const Env& env, Arguments... arguments) {
    const OnBehalf caller;
    return function(env.get(), std::forward<Arguments>(arguments)...);
  };
}

Operation counted(auto future) {
  return Operation::of(std::move(future), [](std::uint64_t count) { return py::int_(count); });
}

Operation list(RpcEnv& env, Style style) {
  return Operation::of(env.list(), [style](const Census& census) {
    py::dict services;
    for (const auto& [name, members] : census.services) services[to_str(name)] = wrap(members, style);
    return py::make_tuple(census.envs, services, census.topics);
  });
}

void bind_lookups(py::class_<Env>& bound) {
  bound
      .def("select",
           of_env(+[](RpcEnv& env, std::string_view uri, Style style) { return wrap(env.select(uri), style); }))
      .def("look_up", of_env(+[](RpcEnv& env, std::string_view uri, std::optional<std::string_view> name, Style style) {
             return wrapped(name ? env.async_setup_endpoint_ref(uri, *name) : env.async_setup_endpoint_ref(uri), style);
           }))
      .def("wait_for", of_env(+[](RpcEnv& env, std::string_view uri, Duration timeout, Style style) {
             return wrapped(env.async_wait_for_endpoint(uri, timeout), style);
           }))
      .def("topic", of_env(+[](RpcEnv& env, std::string_view topic, bool retain, Style style) {
             return Target(env.wiring().refs->groups->publication_to(topic, {retain}), style);
           }))
      .def("list", of_env(&list));
}

void bind_files(py::module_& module, py::class_<Env>& bound) {
  py::class_<Gauge, std::shared_ptr<Gauge>>(module, "Gauge").def(py::init()).def("read", [](const Gauge& gauge) {
    return std::pair(gauge.done.load(), gauge.total.load());
  });
  static constexpr auto report_to = [](std::shared_ptr<Gauge> gauge) {
    return [gauge = std::move(gauge)](Progress progress) {
      gauge->total = progress.total;
      gauge->done = progress.done;
    };
  };
  bound
      .def("fetch",
           [](const Env& env, std::string_view uri, const path& file, bool overwrite, std::shared_ptr<Gauge> gauge) {
             const OnBehalf nobody{py::object()};
             return counted(env.get().async_fetch_file(uri, file, {overwrite, report_to(std::move(gauge))}));
           })
      .def("upload",
           [](const Env& env, const path& file, std::string_view uri, bool overwrite, std::shared_ptr<Gauge> gauge) {
             const OnBehalf nobody{py::object()};
             return counted(env.get().async_upload_file(file, uri, {overwrite, report_to(std::move(gauge))}));
           })
      .def("file_server", of_env(+[](RpcEnv& env) { return FileServer(env.file_server()); }));

  using Name = std::optional<path>;
  py::class_<FileServer>(module, "FileServer")
      .def("add_file",
           [](const FileServer& server, const path& file, const Name& name) {
             return name ? server.add_file(name->native(), file) : server.add_file(file);
           })
      .def("add_directory",
           [](const FileServer& server, const path& directory, const Name& name) {
             return name ? server.add_directory(name->native(), directory) : server.add_directory(directory);
           })
      .def("accept_uploads",
           [](const FileServer& server, const path& directory, const Name& name, std::optional<std::uint64_t> quota,
              std::optional<std::uint64_t> max_files, bool allow_overwrite) {
             const UploadPolicy usual;
             const UploadPolicy policy{quota.value_or(usual.quota), max_files.value_or(usual.max_files),
                                       allow_overwrite};
             return name ? server.accept_uploads(name->native(), directory, policy)
                         : server.accept_uploads(directory, policy);
           })
      .def("set_max_transfers", &FileServer::set_max_transfers);
  module.def("file_uri",
             [](std::string_view directory, const path& relative) { return file_uri(directory, relative.native()); });
}

}  // namespace

void bind_env(py::module_& module) {
  py::class_<Env> bound(module, "Env");
  bound.def(py::init<EnvOptions, EventLoop&, py::handle>())
      .def("registered", &Env::registered)
      .def("terminated", &Env::terminated)
      .def("ended", &Env::ended)
      .def("destroy", &Env::destroy)
      .def("on_dead_letter", &Env::on_dead_letter)
      .def("undelivered", [](const Env& env) { return env.get().await_termination(); })
      .def("id", of_env(+[](RpcEnv& env) { return std::pair(env.name(), env.address()); }))
      .def("spawn", of_env(+[](RpcEnv& env, EndpointOptions options, const PythonClass& python_class, py::handle build,
                               EventLoop& loop, py::handle on_end, Style style) {
             return spawn(*env.wiring().dispatcher->user(), std::move(options), python_class, build, loop, on_end,
                          style);
           }))
      .def("stop", of_env(+[](RpcEnv& env, const Target& target) { env.stop(target.ref()); }))
      .def("graceful_stop", of_env(+[](RpcEnv& env, const Target& target, Duration timeout) {
             backlog::post_now(*env.wiring().runtime, target.ref().uri());
             return Operation::of(env.graceful_stop(target.ref(), timeout));
           }))
      .def("flush", of_env(+[](RpcEnv& env) { return counted(env.flush()); }))
      .def("metrics", of_env(+[](RpcEnv& env) { return env.metrics(); }))
      .def("stats", of_env(+[](RpcEnv& env) { return to_plain(env.stats()); }))
      .def("sessions", of_env(+[](RpcEnv& env) {
             std::vector<std::tuple<std::string, std::uint64_t, std::string_view>> all;
             for (const SessionInfo& each : env.sessions())
               all.emplace_back(each.env, each.incarnation, to_string(each.route));
             return all;
           }))
      .def("until_posted", of_env(+[](RpcEnv& env, Duration limit) {
             std::vector<Operation> waits;
             for (backlog::Wait& each : backlog::until_posted(*env.wiring().runtime, limit))
               waits.push_back(Operation::of(Future<void>(std::move(each))));
             return waits;
           }))
      .def("shutdown", of_env(+[](RpcEnv& env) {
             backlog::post_now(*env.wiring().runtime);
             env.shutdown();
           }));
  bind_lookups(bound);
  bind_files(module, bound);
}

}  // namespace askbus::python
