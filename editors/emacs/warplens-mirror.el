;;; warplens-mirror.el --- Show the server unsaved C and C++  -*- lexical-binding: t; -*-

;; Copyright (c) 2026 The Warplens contributors
;; SPDX-License-Identifier: MIT

;;; Commentary:

;; CUDA includes headers whose buffers belong to clangd, or to no server, and
;; Eglot allows one server per buffer.  So their text is sent past Eglot, for
;; as long as it differs from the file's.

;;; Code:

(require 'eglot)

(defvar warplens-mirror--sent (make-hash-table :test #'eq :weakness 'key)
  "For each server, an alist from a URI to the tick of the text that it has.")

(defun warplens-mirror-sync (server buffers)
  "Have SERVER hold the unsaved text of BUFFERS, and drop that of others."
  (let ((before (gethash server warplens-mirror--sent))
        now)
    (dolist (buffer (seq-filter #'buffer-modified-p buffers))
      (with-current-buffer buffer
        (let* ((uri (eglot-path-to-uri buffer-file-name))
               (tick (buffer-chars-modified-tick))
               (known (cdr (assoc uri before))))
          (push (cons uri tick) now)
          (unless (eql tick known)
            (let ((text (without-restriction (buffer-substring-no-properties (point-min) (point-max)))))
              (if known
                  (jsonrpc-notify server :textDocument/didChange
                                  `(:textDocument (:uri ,uri :version ,tick) :contentChanges [(:text ,text)]))
                (jsonrpc-notify server :textDocument/didOpen
                                `(:textDocument (:uri ,uri :version ,tick :languageId "cpp" :text ,text)))))))))
    (pcase-dolist (`(,uri . ,_) before)
      (unless (assoc uri now)
        (jsonrpc-notify server :textDocument/didClose `(:textDocument (:uri ,uri)))))
    (puthash server now warplens-mirror--sent)))

(defun warplens-mirror-hand-over (server)
  "Leave the current buffer to Eglot, which has opened it in SERVER."
  (puthash server
           (assoc-delete-all (eglot-path-to-uri buffer-file-name) (gethash server warplens-mirror--sent))
           warplens-mirror--sent))

(provide 'warplens-mirror)
;;; warplens-mirror.el ends here
