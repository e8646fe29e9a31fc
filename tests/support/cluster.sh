#!/usr/bin/env bash
# Separate hosts on one machine, for tests and benchmarks. It needs root.
#
#   cluster.sh run HOSTS [--ssh] [--slurm] -- COMMAND...   makes a cluster for as long as COMMAND runs
#   cluster.sh up HOSTS [--ssh] [--slurm]   prints a cluster's id, and keeps it until stdin ends
#   cluster.sh check                        fails, saying why, where no cluster can be made
#
# These work on the cluster whose id is in SHOAL_CLUSTER, which `run` sets. Call them from outside it.
#
#   cluster.sh on HOST COMMAND...   runs COMMAND there, with this folder and environment
#   cluster.sh shape HOST RATE      limits its link each way, as to 100mbit; `off` lifts the limit
#   cluster.sh lose HOST PERCENT    drops that share of the packets to and from it
#   cluster.sh cut HOST [OTHER]     drops all of them, or those between the two
#   cluster.sh mend                 ends all losses and cuts
#
# Host K is named hostK, and has 10.77.0.K+1 on eth0. It has its own name, processes, /dev/shm and
# daemons, and shares the cores and all other files, as over NFS. /run/rig/hostfile lists the hosts,
# and /run/rig holds the daemons' logs. With --ssh, ssh and mpirun reach every host with no further
# flag. With --slurm, srun does.
#
# The bridge and all files exist only in namespaces of the cluster's own, which the kernel removes
# with its first process, however that ends. No packet can leave them.
set -euo pipefail
self=$(realpath "${BASH_SOURCE[0]}")
rig=/run/rig
PATH=$PATH:/usr/sbin:/sbin

die() {
  printf 'cluster.sh: %s\n' "$*" >&2
  exit 1
}

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 60))
  until "${@:2}"; do
    ((SECONDS < deadline)) || die "$1 did not start"$'\n'"$(tail -n 20 $rig/*.log)"
    sleep 0.02
  done
}

listens() { [[ -n $(ss -Hltn "sport = $1") ]]; }

slurm_is_idle() { [[ $(sinfo --noheader --format %t 2>/dev/null) == idle ]]; }

configure_ssh() {
  mkdir $rig/ssh $rig/home /run/sshd
  ssh-keygen -q -t ed25519 -N '' -f $rig/ssh/host_key
  ssh-keygen -q -t ed25519 -N '' -f $rig/ssh/user_key
  echo "* $(<$rig/ssh/host_key.pub)" >$rig/ssh/ssh_known_hosts
  cat >$rig/ssh/ssh_config <<END
IdentityFile $rig/ssh/user_key
IdentityAgent none
KexAlgorithms curve25519-sha256
END
  cat >$rig/ssh/sshd_config <<END
HostKey $rig/ssh/host_key
AuthorizedKeysFile $rig/ssh/user_key.pub
PasswordAuthentication no
PidFile none
SetEnv HOME=$rig/home
StrictModes no
END
  mount --bind $rig/ssh /etc/ssh
  if [[ -d ~root/.ssh ]]; then mount --bind $rig/home ~root/.ssh; fi
}

# configure_slurm HOSTS
configure_slurm() {
  mkdir $rig/slurm /run/munge
  mungekey --create --keyfile $rig/munge.key
  cat >$rig/slurm/slurm.conf <<END
ClusterName=rig
SlurmctldHost=host0
SlurmUser=root
StateSaveLocation=$rig/slurm
SlurmdSpoolDir=$rig/slurm/%n
SlurmdPidFile=$rig/slurm/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MailProg=/bin/true
NodeName=host[0-$(($1 - 1))] CPUs=8
PartitionName=all Nodes=ALL Default=YES
END
  echo CgroupPlugin=cgroup/v1 >$rig/slurm/cgroup.conf
  mount --bind $rig/slurm /etc/slurm
}

# The first process of a host.
boot() {
  local name=$1 pid
  unset SHOAL_IN_CLUSTER
  read -r pid _ </proc/self/stat # This /proc is still the machine's.
  mount -t proc proc /proc
  mount -t tmpfs tmpfs /dev/shm
  hostname "$name"
  if [[ -d $rig/ssh ]]; then
    "$(command -v sshd)" -D -e &
    await sshd listens 22
  fi
  if [[ -d $rig/slurm ]]; then
    mount -t tmpfs -o mode=755 tmpfs /run/munge
    munged --force --key-file $rig/munge.key --log-file "$rig/$name-munge.log" \
      --seed-file /run/munge/seed
    if [[ $name == host0 ]]; then
      slurmctld -D &
      await slurmctld listens 6817
      touch $rig/slurm/listening
    fi
    await slurmctld test -e $rig/slurm/listening # slurmd would wait long between its tries.
    slurmd -D &
  fi
  echo "$pid" >"$rig/$name.pid"
  # With SIGCHLD ignored, the kernel reaps the orphans.
  exec env --ignore-signal=CHLD sleep infinity
}

# add_host NAME ADDRESS
add_host() {
  ip netns add "$1"
  ip link add "$1" master switch up type veth peer eth0 netns "$1"
  ip -n "$1" -batch - <<END
link set lo up
link set eth0 addrgenmode none
address add $2/24 dev eth0
link set eth0 up
END
  setpriv --pdeathsig KILL ip netns exec "$1" unshare --uts --ipc --pid --fork --kill-child \
    "$self" boot "$1" </dev/null >"$rig/$1.log" 2>&1 &
}

# The cluster's first process, in the namespaces of the bridge.
keep() {
  local count=$1 k flag
  ((count >= 1 && count <= 250)) || die "'$count' is not a number of hosts from 1 to 250"
  mount -t tmpfs -o mode=755 tmpfs /run
  mkdir $rig
  echo '127.0.0.1 localhost' >$rig/hosts
  for ((k = 0; k < count; ++k)); do
    echo "10.77.0.$((k + 1)) host$k" >>$rig/hosts
    echo "host$k" >>$rig/hostfile
  done
  sed 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf >$rig/nsswitch.conf
  mount --bind $rig/hosts /etc/hosts
  mount --bind $rig/nsswitch.conf /etc/nsswitch.conf
  for flag in "${@:2}"; do
    case $flag in
      --ssh) configure_ssh ;;
      --slurm) configure_slurm "$count" ;;
      *) die "there is no flag '$flag'" ;;
    esac
  done

  ip link add switch up type bridge
  for ((k = 0; k < count; ++k)); do add_host "host$k" "10.77.0.$((k + 1))"; done
  for ((k = 0; k < count; ++k)); do await "host$k" test -s "$rig/host$k.pid"; done
  if [[ -d $rig/slurm ]]; then await Slurm nsenter --target "$(<$rig/host0.pid)" --all "$self" idle; fi

  echo $$
  cat >/dev/null
  cat $rig/host*.pid | xargs kill -KILL
  wait
}

# Prints the id of the host's first process.
pid_of() {
  cat "/proc/${SHOAL_CLUSTER:?is not set; use cluster.sh run}/root$rig/$1.pid" 2>/dev/null ||
    die "cluster $SHOAL_CLUSTER has no host '$1'"
}

at_switch() {
  [[ -n $(pid_of host0) ]] || exit 1 # Or else this could be the machine's own network.
  nsenter --target "$SHOAL_CLUSTER" --net --mount "$@"
}

# shape HOST RATE
shape() {
  local limit=(pfifo)
  # The burst holds a whole offloaded segment, and what 10 Gbit/s bring while a timer is late.
  [[ $2 == off ]] || limit=(tbf rate "$2" burst 256kb latency 10ms)
  at_switch tc qdisc replace dev "$1" root "${limit[@]}"
  at_switch tc -n "$1" qdisc replace dev eth0 root "${limit[@]}"
}

# drop HOST OTHER [CONDITION] drops packets on the bridge, so that no sender is told.
drop() {
  [[ -n $(pid_of "$1") ]] || exit 1
  at_switch nft -f - <<END
table bridge faults {
  chain forward {
    type filter hook forward priority 0
    iifname "$1" oifname "$2" ${3:-} drop
    iifname "$2" oifname "$1" ${3:-} drop
  }
}
END
}

run() {
  local flags=() status=0
  while (($# > 0)) && [[ $1 != -- ]]; do flags+=("$1") && shift; done
  (($# > 1)) || die "the command is missing; give it after --"
  coproc keeper { exec "$self" up "${flags[@]}"; }
  local keeper_id=$! lifeline=${keeper[1]}
  read -r SHOAL_CLUSTER <&"${keeper[0]}"
  SHOAL_CLUSTER=$SHOAL_CLUSTER "${@:2}" || status=$?
  exec {lifeline}>&-
  wait $keeper_id
  return $status
}

case ${1:-} in
  run | shape) "$@" ;;
  boot | keep)
    [[ ${SHOAL_IN_CLUSTER:-} ]] || die "'$1' would change this machine; use run or up"
    "$@"
    ;;
  idle) slurm_is_idle ;;
  up) SHOAL_IN_CLUSTER=1 exec unshare --net --mount "$self" keep "${@:2}" ;;
  check)
    ((EUID == 0)) || die "separate hosts need root"
    unshare --net --mount --uts --ipc --pid --fork --mount-proc ip link add switch type bridge ||
      die "namespaces cannot be made here"
    ;;
  on)
    target=$(pid_of "$2")
    exec nsenter --target "$target" --net --mount --uts --ipc --pid env --chdir "$PWD" -- "${@:3}"
    ;;
  lose) drop "$2" 'host*' "numgen random mod 100 < $3" ;;
  cut) drop "$2" "${3:-host*}" ;;
  mend) at_switch nft flush ruleset ;;
  *) die "expected run, up, check, on, shape, lose, cut or mend; see the head of $self" ;;
esac
