"""Custom triggers from plug-ins, through the command."""

import select
import subprocess

from support import PATIENCE, ROOT, TestCase, sakia

APP = ROOT / "examples/session_window"
PLUGIN = APP / "plugin.cpp"


class PluginTest(TestCase):
    def build(self, source, *flags):
        library = self.folder / "plugin.so"
        compiler = ["c++", "-std=c++20", "-shared", "-fPIC", f"-I{ROOT / 'include'}"]
        subprocess.run([*compiler, *flags, source, "-o", library], check=True)
        return library

    def test_open_sessions_fire_as_the_app_drains(self):
        done = sakia("run", APP, "--plugin", PLUGIN, "--text", "bob /home\nann /home\nann /cart")
        self.assert_prints(done, b"ann: /home /cart\nbob: /home\n")

    def test_a_session_ends_after_its_gap(self):
        process = self.start("run", APP, "--plugin", PLUGIN, "--stream", bufsize=0)
        process.stdin.write(b"ann /home\n")
        self.assertTrue(select.select([process.stdout], [], [], PATIENCE)[0])
        self.assertEqual(process.stdout.readline(), b"ann: /home\n")
        self.assertEqual(process.communicate(b"ann /cart\n", PATIENCE)[0], b"ann: /cart\n")

    def test_a_library_with_a_trigger_for_each_request(self):
        source = self.write(
            "largest.cpp",
            """
            #include <sakia/extensions.hpp>
            struct Largest : sakia::Trigger {
              explicit Largest(const sakia::Settings& settings) : most{settings.size("most")} {}
              void on_object(const sakia::ObjectRef& object, sakia::TriggerContext& ctx) override {
                if (object.size > most) throw std::runtime_error{"too large for me"};
                if (best && best->size >= object.size) return ctx.drop(object.id);
                if (best) ctx.drop(best->id);
                best = object;
              }
              void on_close(sakia::TriggerContext& ctx) override { ctx.fire(best->id); }
              std::uint64_t most;
              std::optional<sakia::ObjectRef> best;
            };
            SAKIA_PLUGIN(extensions) { extensions.add_trigger<Largest>("largest"); }
            """,
        )
        self.build(source)
        self.write("app/visits.cpp", (APP / "visits.cpp").read_bytes())
        manifest = (APP / "sakia.toml").read_text().replace('"session_window"', '"largest"')
        self.write("app/sakia.toml", manifest.replace('gap = "2s"', "most = 8"))

        def run(clicks):
            return sakia("run", "app", "--plugin", "plugin.so", "--text", clicks, cwd=self.folder)

        self.assert_prints(run("a /x\nb /long\nc /y"), b"b: /long\n")
        self.assert_fails(run("a /much-too-long"), 1, "clicks", "too large for me")

    def test_without_its_plugin_an_app_is_refused(self):
        self.assert_fails(sakia("check", APP), 2, "sakia.toml:14", "session_window", "--plugin")

    def test_a_misspelt_setting_is_refused_with_its_line(self):
        self.write("app/visits.cpp", (APP / "visits.cpp").read_bytes())
        self.write("app/sakia.toml", (APP / "sakia.toml").read_text().replace("gap", "gpa"))
        for command in ("check", "run"):
            done = sakia(command, self.folder / "app", "--plugin", PLUGIN)
            self.assert_fails(done, 2, "sakia.toml:15", '"gpa"', 'did you mean "gap"')

    def test_wrong_plugins_are_refused_with_the_reason(self):
        def refuses(plugin, *words):
            self.assert_fails(sakia("run", APP, "--plugin", plugin), 2, plugin.name, *words)

        refuses(self.folder / "absent.so", "No such file")
        refuses(self.write("notes.txt", "text"), ".cpp or a .so")
        refuses(self.write("text.so", "text"), "too short")
        refuses(self.write("broken.cpp", "int x = ;"), "expected")
        refuses(self.write("plain.cpp", "int x;"), "SAKIA_PLUGIN")
        source = self.write(
            "throws.cpp",
            """
            #include <sakia/extensions.hpp>
            SAKIA_PLUGIN(extensions) { throw std::runtime_error{"no licence"}; }
            """,
        )
        refuses(source, "no licence")
        refuses(self.build(source, "-D_GLIBCXX_DEBUG"), "debug mode", "build it again")

    def test_a_name_is_taken_once(self):
        done = sakia("run", APP, "--plugin", PLUGIN, "--plugin", PLUGIN)
        self.assert_fails(done, 2, "two custom types", "session_window")
