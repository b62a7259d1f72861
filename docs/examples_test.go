package docs_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/testenv"
)

// varies matches the commands whose output in the manual is of one moment.
var varies = regexp.MustCompile(`^saltline (top|salt|status|shards)`)

// TestExamples goes down each page as its reader would, with one 'saltline up' running.
// The SQL of querying.md is run by the test of bench/queries, which has a fleet to ask about.
func TestExamples(t *testing.T) {
	t.Parallel()
	// The tutorial's first settings are a mapping, which its later steps need.
	tutorial, settings := readPage(t, "tutorial.md").blocks, filepath.Join(t.TempDir(), "tutorial.yaml")
	testenv.Must(t, os.WriteFile(settings, []byte(tutorial[slices.IndexFunc(tutorial, func(b block) bool { return b.language == "yaml" })].text), 0o600))
	up := testenv.Command(t, "saltline", "up", "--free-ports", "--no-fsync", "--config", settings)
	process := testenv.StartCommand(t, up)
	process.WaitFor("\nready")
	addresses := map[string]string{}
	for line := range strings.Lines(process.Stdout()) {
		fields := strings.Fields(line)
		addresses[fields[0]] = fields[1]
	}
	testenv.Must(t, os.Mkdir(filepath.Join(up.Dir, "deploy"), 0o700))
	testenv.Must(t, os.WriteFile(filepath.Join(up.Dir, "fleet.txt"), []byte("meter-1\nmeter-2\n"), 0o600))

	for _, p := range readPages(t) {
		t.Run(filepath.Base(p.path), func(t *testing.T) {
			t.Parallel()
			for i, b := range p.blocks {
				t.Run(b.language, func(t *testing.T) {
					sh := shell{t, up.Dir, addresses}
					for _, client := range clients {
						if strings.Contains(b.text, client+" ") {
							testenv.Program(t, client)
						}
					}
					switch b.language {
					case "sh":
						sh.checkScript(b.text, p.blocks[i+1:])
					case "console":
						sh.checkSession(b.text)
					case "yaml":
						sh.checkYAML(b.text)
					}
				})
			}
		})
	}
}

// checkScript runs a script. If the block after it is a gateway's answer, that is what it must print.
func (s shell) checkScript(script string, following []block) {
	output, err := s.run(script)
	if len(following) > 0 && following[0].language == "json" && strings.Contains(following[0].text, `"accepted"`) {
		s.expect(script, output, strings.ReplaceAll(following[0].text, "\n ", ""))
	} else if err != nil {
		s.t.Errorf("%s\n%v\n%s", script, err, output)
	}
}

// checkSession runs the lines that start with "$ ", and compares what they print with the lines below them.
func (s shell) checkSession(session string) {
	for _, step := range strings.Split("\n"+session, "\n$ ")[1:] {
		command, shown, _ := strings.Cut(step, "\n")
		if file, ok := strings.CutPrefix(command, "cat "); ok {
			testenv.Must(s.t, os.WriteFile(filepath.Join(s.dir, file), []byte(shown+"\n"), 0o600))
		}
		s.awaitLatest(command)
		output, err := s.run(strings.TrimSuffix(command, " &"))
		if err != nil {
			s.t.Errorf("%s\n%v\n%s", command, err, output)
		} else if !varies.MatchString(command) && !cannotRun.MatchString(command) {
			s.expect(command, output, shown)
		}
	}
}

// awaitLatest waits until a query for latest values finds any. A script gets from sending to asking faster than any reader.
func (s shell) awaitLatest(command string) {
	if !strings.Contains(command, " --latest") {
		return
	}
	testenv.Eventually(s.t, func() error {
		if output, _ := s.run(command); strings.Contains(output, "has no ") {
			return errors.New(output)
		}
		return nil
	})
}

// expect fails unless output holds what is shown, in which "…" stands for any text.
func (s shell) expect(command, output, shown string) {
	if !regexp.MustCompile(`(?s)` + strings.ReplaceAll(regexp.QuoteMeta(shown), "…", ".*")).MatchString(output) {
		s.t.Errorf("%s\nprints\n%s\nand the manual shows\n%s", command, output, shown)
	}
}

var fileSetting = regexp.MustCompile(`(\w+)_file: [\w./]+`)

// checkYAML loads settings or a salt list, with real files in place of those that it names.
func (s shell) checkYAML(text string) {
	certificate, dir := testenv.NewCertificate(s.t), s.t.TempDir()
	files := map[string]string{"ca": certificate.CertFile, "cert": certificate.CertFile, "key": certificate.KeyFile, "password": filepath.Join(dir, "password")}
	text = fileSetting.ReplaceAllStringFunc(text, func(setting string) string {
		kind := fileSetting.FindStringSubmatch(setting)[1]
		return kind + "_file: " + files[kind]
	})
	path := filepath.Join(dir, "example.yaml")
	testenv.Must(s.t, os.WriteFile(files["password"], []byte("secret"), 0o600))
	testenv.Must(s.t, os.WriteFile(path, []byte(text), 0o600))
	command := "saltline --check-config --config " + path
	if strings.HasPrefix(text, "version:") {
		command = "saltline salt apply --dry-run " + path
	}
	if output, err := s.run(command); err != nil {
		s.t.Errorf("%s\n%v\n%s", text, err, output)
	}
}
