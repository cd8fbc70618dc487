;;; emacs-session.el --- Works on saxpy.cu as a user would  -*- lexical-binding: t; no-byte-compile: t; -*-

(require 'ert)

(defmacro await (condition)
  "Return CONDITION once it holds."
  `(let ((deadline (time-add nil 90)) result)
     (while (not (setq result ,condition))
       (when (time-less-p deadline nil) (error "Timed out waiting for %S" ',condition))
       (accept-process-output nil 0.02))
     result))

(defun holds (buffer text)
  (with-current-buffer buffer (string-search text (buffer-string))))

;; Batch mode has no command loop and no idle timers, so these two do their work.
(defun go-to (text)
  (goto-char (holds (current-buffer) text))
  (forward-char)
  (run-hooks 'post-command-hook))

(defun settle ()
  (warplens--sync)
  (eglot--signal-textDocument/didChange)
  (jsonrpc-request (eglot-current-server) :warplens/idle (make-hash-table) :timeout 60)
  (flymake-start))

(defun edit (old new)
  (go-to old)
  (search-forward old)
  (replace-match new t t)
  (settle))

(defun finding (rule)
  (seq-find (lambda (each) (string-search rule (flymake-diagnostic-text each))) (flymake-diagnostics)))

(defun shown (extension text)
  (await (seq-find (lambda (buffer)
                     (and (string-suffix-p extension (or (buffer-file-name buffer) ""))
                          (holds buffer text)))
                   (mapcar #'window-buffer (window-list)))))

;; A server that the project's C++ files already have must not be given the CUDA files.
(require 'eglot)
(push '(c++-mode "warplens" "serve") eglot-server-programs)
(find-file "host.cpp")
(eglot-ensure)
(run-hooks 'post-command-hook)
(await (eglot-managed-p))

(add-hook 'warplens-cuda-mode-hook #'warplens-mode)
(find-file "saxpy.cu")
(should (eq major-mode 'warplens-cuda-mode))
(run-hooks 'post-command-hook)
(await (warplens--server))

(defun fix (rule result)
  (settle)
  (goto-char (flymake-diagnostic-beg (await (finding rule))))
  (eglot-execute (eglot-current-server)
                 (seq-find (lambda (action)
                             (and (eq (plist-get action :isPreferred) t)
                                  (equal (plist-get (seq-first (plist-get action :diagnostics)) :code) rule)))
                           (eglot-code-actions (point) nil "quickfix")))
  (should (holds (current-buffer) result))
  (settle)
  (await (not (finding rule))))

;; Findings, and their fixes.
(fix "unchecked-launch" "cudaPeekAtLastError()")
(find-file "stripes.cu")
(run-hooks 'post-command-hook)
(fix "hardcoded-block-size" "blockIdx.x * blockDim.x")
(fix "signed-index" "unsigned i =")
(find-file "saxpy.cu")

;; Hints, the outline and the mode line.
(await (seq-some (lambda (overlay) (string-search "1,048,576 threads" (format "%s" (overlay-properties overlay))))
                 (overlays-in (point-min) (point-max))))
(should (string-search "saxpy" (format "%s" (eglot-imenu))))
(should (string-prefix-p "sm_80" warplens--status))

;; The PTX of a line.
(go-to "+ y[i];")
(let (hover)
  (eglot-hover-eldoc-function (lambda (text &rest _) (setq hover text)))
  (should (string-search "fma.rn.f32" (await hover))))

;; The view opens beside the source, follows point and the edits, and leads back.
(call-interactively #'warplens-show-ptx)
(let ((source (current-buffer))
      (view (shown ".ptx" "fma.rn.f32")))
  (should (eq (window-buffer) source))
  (await (with-current-buffer view
           (seq-some (lambda (overlay) (eq (overlay-get overlay 'face) 'warplens-follow))
                     (overlays-in (point-min) (point-max)))))
  (edit "a * x[i]" "a / x[i]")
  (go-to "int i =")
  (shown ".ptx" "div.rn.f32")
  (select-window (get-buffer-window view))
  (go-to "div.rn.f32")
  (should (equal (eglot--languageId) "ptx"))
  (call-interactively (key-binding (kbd "RET")))
  (should (eq (window-buffer) source))
  (set-buffer source)
  (should (string-search "y[i] =" (thing-at-point 'line))))

(call-interactively #'warplens-show-sass)
(should (eq (buffer-local-value 'major-mode (shown ".sass" "EXIT")) 'warplens-sass-mode))
(call-interactively #'warplens-compare-ptx)
(should (eq (buffer-local-value 'major-mode (shown ".diff" "div.rn.f32")) 'diff-mode))

;; A run, and its report.
(edit "a / x[i]" "a * x[i]")
(call-interactively #'warplens-run)
(await (with-current-buffer (messages-buffer) (string-match-p "saxpy.*CPU" (buffer-string))))
(call-interactively #'warplens-show-run-report)
(shown ".md" "1999")
(should (length= (warplens--servers) 1))

;; The user's settings reach the running server.
(setopt warplens-settings '(:arch "sm_90"))
(await (string-prefix-p "sm_90" warplens--status))
(should (string-search "Stale" (buffer-local-value 'header-line-format (shown ".md" "1999"))))
(save-window-excursion (save-current-buffer (warplens-doctor)))
(should (holds "*warplens*" "sm_90 (setting)"))

;; A kernel in a .h file follows unsaved edits to another server's header, and renames.
(find-file "size.h")
(c++-mode)
(goto-char (point-min))
(search-forward "64")
(replace-match "32")
(find-file "stage.h")
(settle)
(should (warplens--server))
(should-not (with-current-buffer "size.h" (warplens--server)))
(await (finding "out-of-bounds"))
(with-current-buffer (find-file-noselect "launch.cu")
  (rename-visited-file (expand-file-name "moved.cu"))
  (edit "64" "32"))
(settle)
(await (not (finding "out-of-bounds")))
(with-current-buffer "moved.cu" (edit "32" "64"))
(settle)
(await (finding "out-of-bounds"))
(with-current-buffer "size.h" (revert-buffer t t))
(settle)
(await (not (finding "out-of-bounds")))

(message "all steps passed")
