# The binary knows its own options and queues, so it is asked.

function __tq_complete
    set -l program (commandline --current-process --tokenize)[1]
    set -l lines ($program __complete (commandline --current-process --cut-at-cursor | string collect) 2>/dev/null)
    switch "$lines[1]"
        case commands
            __fish_complete_command
        case files
            __fish_complete_path (commandline --current-token)
        case words
            string join \n -- $lines[2..]
    end
end

complete --command tq --no-files --arguments '(__tq_complete)'
