# shellcheck shell=bash
# The hierarchies of cgroup v1 that this process is in, as the kernel lists them: "cpu,cpuacct", "name=systemd".
mapfile -t hierarchies < <(cut -d : -f 2 /proc/self/cgroup | grep .)

own_cgroup() {
	echo "/sys/fs/cgroup/${1#name=}$(grep -F ":$1:" /proc/self/cgroup | cut -d : -f 3-)"
}

# enter_cgroups NAME OWNER moves this shell to a new cgroup beneath its own, in each hierarchy.
enter_cgroups() {
	local hierarchy parent
	for hierarchy in "${hierarchies[@]}"; do
		parent=$(own_cgroup "$hierarchy")
		mkdir "$parent/$1"
		chown -R "$2:$2" "$parent/$1"
		if [ "$hierarchy" = cpuset ]; then
			cat "$parent/cpuset.cpus" >"$parent/$1/cpuset.cpus"
			cat "$parent/cpuset.mems" >"$parent/$1/cpuset.mems"
		fi
		echo "$BASHPID" >"$parent/$1/cgroup.procs"
	done
}

# mount_sys shows this namespace's network devices in /sys, and its own cgroups as the roots.
mount_sys() {
	local hierarchy folder
	mount -t sysfs sysfs /sys
	mount -t tmpfs tmpfs /sys/fs/cgroup
	for hierarchy in "${hierarchies[@]}"; do
		folder=/sys/fs/cgroup/${hierarchy#name=}
		mkdir "$folder"
		mount -t cgroup -o "${hierarchy/#name=/none,name=}" cgroup "$folder"
	done
}
