;;; emacs-debugging.el --- Debugs halves.cu with dape  -*- lexical-binding: t; no-byte-compile: t; -*-

(require 'dape)
(require 'warplens)

(defun console ()
  (if (get-buffer "*dape-repl*") (with-current-buffer "*dape-repl*" (buffer-string)) ""))

(defmacro await (condition)
  `(let ((deadline (time-add nil 90)))
     (while (not ,condition)
       (when (time-less-p deadline nil) (error "Timed out waiting for %S: %s" ',condition (console)))
       (accept-process-output nil 0.02))))

(defun stopped (line thread)
  (await (when-let* ((connection (dape--live-connection 'stopped t)))
           (and (eql (plist-get (dape--current-stack-frame connection) :line) line)
                (equal (plist-get (dape--current-thread connection) :name) thread)))))

(defun type-in (command)
  (with-current-buffer "*dape-repl*"
    (goto-char (point-max))
    (insert command)
    (comint-send-input)))

(defun on-line (line)
  (switch-to-buffer "halves.cu")
  (goto-char (point-min))
  (forward-line (1- line)))

(find-file "halves.cu")
(warplens-mode)
(run-hooks 'post-command-hook)
(await (eglot-managed-p))

(on-line 6)
(dape-breakpoint-expression "threadIdx.x == 5 && blockIdx.x == 1")
(dape (dape--config-eval 'warplens nil))
(stopped 6 "thread (5,0,0) of block (1,0,0)")
(type-in "i * 1000")
(await (string-search "37000" (console)))
(type-in "next")
(stopped 7 "thread (5,0,0) of block (1,0,0)")
(type-in "who tile[3]")
(await (string-search "thread (3,0,0) of block (1,0,0), on line 6" (console)))
(type-in "back")
(stopped 6 "thread (5,0,0) of block (1,0,0)")
(type-in "thread 9 block 0")
(stopped 6 "thread (9,0,0) of block (0,0,0)")
(type-in "kill")
(await (not (dape--live-connection 'last t)))

(on-line 9)
(jsonrpc-request (eglot-current-server) :warplens/idle (make-hash-table) :timeout 60)
(warplens-debug-this)
(stopped 9 "thread (31,0,0) of block (1,0,0)")
(type-in "continue")
(await (not (dape--live-connection 'last t)))
(message "all steps passed")
