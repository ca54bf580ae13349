# Runs cells in this shell. A cell is sourced, so what it declares stays. The names here start with _sublet.
# shellcheck shell=bash

# Descriptors 3 to 6 are the cell's own to use.
exec 91<&3 92>&4 3<&- 4>&- 5<&- 6<&-
BASH_ARGV0=bash
shopt -s expand_aliases
declare -A _sublet_saved
_sublet_stopping='' _sublet_tracing='' _sublet_copies=''

_sublet_send() {
	local LC_ALL=C # so that the length is in bytes
	builtin printf '%s %d\n%s' "$1" "${#2}" "$2" >&92
}

_sublet_read() { IFS= builtin read -r -d '' -u 91 "$1"; }

# _sublet_receive reads a cell, and exports its variables.
_sublet_receive() {
	local _sublet_word _sublet_count _sublet_name
	_sublet_read _sublet_word && _sublet_read _sublet_word && _sublet_read _sublet_count || return
	for (( ; _sublet_count > 0; _sublet_count--)); do
		_sublet_read _sublet_word || return
		_sublet_name=${_sublet_word%%=*}
		[[ $_sublet_name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || continue # a shell can have no other
		_sublet_saved[$_sublet_name]=$(builtin declare -p "$_sublet_name")
		builtin export "${_sublet_word?}"
	done
	_sublet_read _sublet_code
}

# _sublet_stop has the DEBUG trap return from each function in turn, and last from the cell.
_sublet_stop() {
	[[ -z $_sublet_stopping && $BASHPID == "$$" ]] || return 0
	set +e
	_sublet_is_outside && return
	_sublet_stopping=$1
	shopt -s extdebug
	trap '{ _sublet_is_outside; } 2>/dev/null' DEBUG
}

_sublet_is_outside() {
	local IFS=' '
	[[ " ${FUNCNAME[*]} " != *' source '* ]] || return 2
}

# _sublet_reseed does nothing unless the sandbox has been copied since its last call.
_sublet_reseed() {
	[[ $_sublet_copies && -r /dev/sublet-copies ]] || return 0
	local _sublet_now
	_sublet_now=$(</dev/sublet-copies) # a "read" in a trap would spoil the one that it has interrupted
	# A bash older than 5.1 has no SRANDOM, and seeds a subshell from the time.
	[[ $_sublet_now == "$_sublet_copies" ]] || RANDOM=${SRANDOM:-$(builtin printf %s "$RANDOM$RANDOM")}
	_sublet_copies=$_sublet_now
}

if [[ -e /dev/sublet-copies ]]; then
	_sublet_copies=0
	trap '{ _sublet_reseed; } 2>/dev/null' URG
	# A signal that has a trap ends the builtin early.
	wait() {
		{ local - _sublet_waited _sublet_before=-1 && set +x; } 2>/dev/null
		while [[ $_sublet_before != "$_sublet_copies" ]]; do
			_sublet_before=$_sublet_copies _sublet_waited=0
			builtin wait "$@" || _sublet_waited=$?
			((_sublet_waited > 128)) || break
		done
		return "$_sublet_waited"
	}
fi

_sublet_begin() {
	_sublet_reseed
	trap '{ _sublet_stop 130; } 2>/dev/null' INT
	# With set -e, a failure ends the cell and not the shell.
	trap '{ _sublet_status=$?; [[ $- != *e* ]] || _sublet_stop $_sublet_status; } 2>/dev/null' ERR
	set -o errtrace
	_sublet_send begun ''
}

_sublet_end() {
	local _sublet_name
	_sublet_status=${_sublet_stopping:-$_sublet_status}
	if [[ $_sublet_stopping ]]; then
		_sublet_stopping=''
		shopt -u extdebug
	fi
	for _sublet_name in "${!_sublet_saved[@]}"; do
		builtin unset -v "$_sublet_name"
		builtin eval "${_sublet_saved[$_sublet_name]/#declare/declare -g}"
	done
	_sublet_saved=()
	if [[ $_sublet_status != 0 ]]; then
		_sublet_send name ExitStatus
		_sublet_send value "$_sublet_status"
		_sublet_send traceback "ExitStatus: $_sublet_status"
		_sublet_send error ''
	fi
	_sublet_send 'done' ''
}

trap : INT
# A cell is ended at the head of the loop, since its own "continue" can skip the rest of the body.
while {
	_sublet_status=$? _sublet_tracing=''
	[[ -z $_sublet_stopping ]] || trap - DEBUG
	[[ $- != *x* ]] || _sublet_tracing='set -x; '
	set +eux +o pipefail
	[[ ! -v _sublet_code ]] || _sublet_end
	_sublet_receive && _sublet_begin
} 2>/dev/null; do
	# shellcheck disable=SC1091,SC2043,SC2154 # it is the cell, and this loop takes a stray "break" of that
	for _ in cell; do builtin source /dev/fd/93 93<<<"$_sublet_tracing$_sublet_code" 91<&- 92>&-; done
done
