package rootfs

import "testing"

func TestProcessorsAreListedAsTheKernelDoes(t *testing.T) {
	for want, processors := range map[string][]int{"3": {3}, "0-1": {0, 1}, "0-2,5,14-15": {0, 1, 2, 5, 14, 15}} {
		if got := listProcessors(processors); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOtherProcessorsAreLeftOutOfTheirDescription(t *testing.T) {
	const first, tenth, board = "processor\t: 1\nflags\t: a\n\n", "processor\t: 10\nflags\t: b\n\n", "Hardware\t: c\n"
	if got := describeProcessors(first+tenth+board, []int{10}); got != tenth+board {
		t.Errorf("got %q", got)
	}
}
