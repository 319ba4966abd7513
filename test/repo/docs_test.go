package repo

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/watertight-go/hull/internal/testutil/expect"
)

var root = os.DirFS("../..")

// filesEndingIn returns contents by path.
func filesEndingIn(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	expect.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules"): // in a worktree, .git is a file
			return fs.SkipDir
		case strings.HasSuffix(name, suffix):
			content, err := fs.ReadFile(root, name)
			files[name] = string(content)
			return err
		}
		return nil
	}))
	return files
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// A Go snippet is compiled and run by being an excerpt of an example.
func TestGoSnippetsComeFromCompiledCode(t *testing.T) {
	var compiled strings.Builder
	for _, source := range filesEndingIn(t, ".go") {
		compiled.WriteString(squeeze(source))
	}
	for name, page := range filesEndingIn(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(page, -1) {
			if !strings.Contains(compiled.String(), squeeze(block[1])) {
				t.Errorf("%s has a snippet that is in no Go file:\n%s", name, block[1])
			}
		}
	}
}

var codeBlockPattern = regexp.MustCompile("(?s)```.*?```")

// listAnchors returns the fragment that GitHub gives each heading of page.
func listAnchors(page string) (anchors []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(codeBlockPattern.ReplaceAllString(page, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestLinkTargetsExist(t *testing.T) {
	pages := filesEndingIn(t, ".md")
	for name, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(codeBlockPattern.ReplaceAllString(page, ""), -1) {
			target, anchor := name, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if anchor != "" && !slices.Contains(listAnchors(pages[target]), anchor) {
				t.Errorf("%s: %s has no heading #%s", name, target, anchor)
			}
		}
	}
}
