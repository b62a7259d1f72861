// Package docs_test holds the README and the manual to the product: it runs their
// commands, loads their settings, and follows their links.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/saltline/saltline/internal/testenv"
)

// page is what a Markdown file holds that can be wrong.
type page struct {
	path    string
	blocks  []block
	spans   []string // of inline code
	links   []string
	anchors []string
}

type block struct{ language, text string }

func readPages(t *testing.T) (pages []page) {
	t.Helper()
	paths, err := filepath.Glob("*.md")
	testenv.Must(t, err)
	for _, path := range append(paths, "../README.md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	source, err := os.ReadFile(path)
	testenv.Must(t, err)
	p := page{path: path}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	testenv.Must(t, ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			p.blocks = append(p.blocks, block{string(node.Language(source)), string(node.Lines().Value(source))})
		case *ast.CodeSpan:
			var span []byte
			for part := node.FirstChild(); part != nil; part = part.NextSibling() {
				span = append(span, part.(*ast.Text).Value(source)...)
			}
			p.spans = append(p.spans, string(span))
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.Heading:
			p.anchors = append(p.anchors, anchorOf(string(node.Lines().Value(source))))
		}
		return ast.WalkContinue, nil
	}))
	return p
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// anchorOf names a heading as GitHub does.
func anchorOf(heading string) string {
	return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func TestLinksResolve(t *testing.T) {
	for _, p := range readPages(t) {
		for _, link := range p.links {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := p.path
			if file != "" {
				target = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", p.path, link, err)
			} else if anchor != "" && !slices.Contains(readPage(t, target).anchors, anchor) {
				t.Errorf("%s links to %s, and there is no such heading", p.path, link)
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	links := readPage(t, "../README.md").links
	for _, p := range readPages(t) {
		if filepath.Dir(p.path) == "." && !slices.Contains(links, "docs/"+p.path) {
			t.Errorf("the README has no link to %s", p.path)
		}
	}
}

func TestSettingsAndMetricsExist(t *testing.T) {
	var (
		setting   = regexp.MustCompile(`^([a-z]+)(\.[a-z_]+)+`)
		metric    = regexp.MustCompile(`^saltline_\w+`)
		reference = readPage(t, "settings.md")
		metrics   = readPage(t, "metrics.md").spans
	)
	for _, p := range readPages(t) {
		for _, span := range p.spans {
			if key := setting.FindStringSubmatch(span); key != nil && slices.Contains(reference.anchors, key[1]) && filepath.Ext(key[0]) != ".yaml" {
				if !slices.ContainsFunc(reference.spans, func(known string) bool { return strings.HasPrefix(known+".", key[0]+".") }) {
					t.Errorf("%s names the setting %s, which does not exist", p.path, key[0])
				}
			}
			if name := metric.FindString(span); name != "" && !slices.Contains(metrics, name) {
				t.Errorf("%s names the metric %s, which does not exist", p.path, name)
			}
		}
	}
}
