# Whether the typed words lead to this command, and to no longer one.
function __clusterhost_after
    set -l seen ''
    for word in (commandline -opc)[2..]
        set -l longer (string trim -- "$seen $word")
        contains -- $longer $__clusterhost_commands && set seen $longer
    end
    test "$seen" = "$argv"
end
